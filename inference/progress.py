"""Where long work says what it is doing: the `movezoo` logger, at level INFO."""

import logging

announce = logging.getLogger("movezoo").info
