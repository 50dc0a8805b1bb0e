from cdfss.cli import main

main()
