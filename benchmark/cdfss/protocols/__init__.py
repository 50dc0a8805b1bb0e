"""Protocols turn a data set into task lists. Importing this loads no numerical library."""

from cdfss.protocols.base import Protocol
from cdfss.protocols.lists import make_task_list
from cdfss.protocols.rules import GFSam, Insid3, LeaveOneOut, Paper, PatNet

PROTOCOLS: dict[str, type[Protocol]] = {rule.name: rule for rule in (Paper, GFSam, PatNet, Insid3, LeaveOneOut)}
__all__ = ["PROTOCOLS", "Protocol", "make_task_list"]
