"""The label gate: its check, its comment, and the commands that set labels."""

from bot.core.feature import Feature
from bot.labels import auto, gate, nag
from bot.labels.commands import LABEL, UNLABEL

FEATURE = Feature(gate.feature, nag.feature, auto.feature)
COMMANDS = [LABEL, UNLABEL]
