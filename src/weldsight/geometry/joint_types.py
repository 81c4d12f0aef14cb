"""The types of joint between two plates.

The command line imports this module to show its help, so it must have no slow imports.
"""

from typing import Literal

# The order is fixed: Modbus registers and the simulator's seeds refer to a type by its index.
PlateJointType = Literal["butt", "v-groove", "u-groove", "bevel", "fillet", "outside-corner", "lap"]
