"""The controller's configuration files and example programs, generated from `RsiSettings`."""

from weldsight.cell.rsi.context_file import (
    CONTEXT_NAME,
    ETHERNET_FILE,
    FLAG_CHANNELS,
    NOTICE,
    format_rsix,
    format_wiring_sheet,
)
from weldsight.cell.rsi.protocol import SENSOR_TYPE
from weldsight.cell.rsi.settings import RsiSettings
from weldsight.errors import WeldsightError

# By program name: the RSI versions, and the argument that their RSI_CREATE takes.
_PROGRAMS = {
    "weldsight_seam": ("RSI 3", f"{CONTEXT_NAME}.rsi"),
    "weldsight_seam_rsi4": ("RSI 4.0 and later", CONTEXT_NAME),
}


def format_controller_files(settings: RsiSettings) -> dict[str, str]:
    """Return the content of each file for the controller, by file name."""
    return {
        ETHERNET_FILE: format_ethernet_xml(settings),
        f"{CONTEXT_NAME}.rsix": format_rsix(settings),
        "weldsight_context.txt": format_wiring_sheet(settings),
        **{f"{name}.src": _format_program(settings, name) for name in _PROGRAMS},
    }


def format_ethernet_xml(settings: RsiSettings) -> str:
    """Return the ETHERNET object's configuration: the address, and the channels each way."""
    if not settings.port:
        raise WeldsightError(
            "rsi.port is 0, but the controller needs a fixed port. Use one such as 49152."
        )
    # After a late reply, HOLDON 1 repeats a channel and HOLDON 0 zeroes it. In both modes the torch
    # must keep its offset, and Valid and Steered must not stay 1.
    channels = [(f"RKorr.{axis}", "DOUBLE", settings.mode == "absolute") for axis in "XYZ"]
    channels += [(f"Seam.{flag}", "LONG", flag in ("Limited", "Alarm")) for flag in FLAG_CHANNELS]
    channels += [("Seam.Blind", "DOUBLE", True)]
    receive_elements = "\n".join(
        f'      <ELEMENT TAG="{tag}" TYPE="{type_name}" INDX="{index}" HOLDON="{is_held:d}" />'
        for index, (tag, type_name, is_held) in enumerate(channels, 1)
    )
    return f"""\
<ROOT>
  <!-- {NOTICE} -->
  <!-- Only for RSI_ON(#{settings.mode.upper()}) -->
  <CONFIG>
    <IP_NUMBER>{settings.host}</IP_NUMBER>
    <PORT>{settings.port}</PORT>
    <SENTYPE>{SENSOR_TYPE}</SENTYPE>
    <ONLYSEND>FALSE</ONLYSEND>
  </CONFIG>
  <SEND>
    <ELEMENTS>
      <ELEMENT TAG="DEF_RIst" TYPE="DOUBLE" INDX="INTERNAL" />
      <ELEMENT TAG="DEF_RSol" TYPE="DOUBLE" INDX="INTERNAL" />
      <ELEMENT TAG="DEF_Delay" TYPE="LONG" INDX="INTERNAL" />
    </ELEMENTS>
  </SEND>
  <RECEIVE>
    <ELEMENTS>
{receive_elements}
    </ELEMENTS>
  </RECEIVE>
</ROOT>
"""


def _format_program(settings: RsiSettings, name: str) -> str:
    """Return the KRL source of the example program `name`."""
    versions, context_argument = _PROGRAMS[name]
    cycle = "#IPO_FAST" if settings.cycle_ms == 4 else "#IPO, #BASE"
    return f"""\
DEF {name}( )
  ; {NOTICE}
  ; For {versions}.
  ; Test it in T1 with no arc. It moves 200 mm along the base's +Y from
  ; the current position, with the sensor in front and over the seam.
  DECL INT rsi_result, rsi_context

  ;FOLD INI
  GLOBAL INTERRUPT DECL 3 WHEN $STOPMESS == TRUE DO IR_STOPM( )
  INTERRUPT ON 3
  BAS(#INITMOV, 0)
  ;ENDFOLD

  ; Stop on max_blind_mm, on the correction limit, and on a defect alarm.
  INTERRUPT DECL 21 WHEN $SEN_PREA[1] > {settings.max_blind_mm:.1f} DO stop_weld( )
  INTERRUPT DECL 22 WHEN $SEN_PINT[3] == 1 DO stop_weld( )
  INTERRUPT DECL 23 WHEN $SEN_PINT[4] == 1 DO stop_weld( )

  ; The tool must be the one that the sensor was calibrated with.
  BAS(#TOOL, 1)
  BAS(#BASE, 1)
  PTP $AXIS_ACT
  $VEL.CP = 0.02

  rsi_result = RSI_CREATE("{context_argument}", rsi_context, TRUE)
  IF rsi_result <> RSIOK THEN
    HALT
  ENDIF

  ; weldsight must be running. The mode must match rsi.mode.
  rsi_result = RSI_ON(#{settings.mode.upper()}, {cycle})
  IF rsi_result <> RSIOK THEN
    HALT
  ENDIF

  ; Let replies replace the last weld's values. Wait for Valid and no Alarm.
  WAIT SEC 0.1
  WAIT FOR ($SEN_PINT[1] == 1) AND ($SEN_PINT[4] == 0)
  INTERRUPT ON 21
  INTERRUPT ON 22
  INTERRUPT ON 23

  ; Your lead-in and weld go here. Strike the arc once $SEN_PINT[2] is 1.
  LIN_REL {{Y 200.0}} #BASE

  WAIT SEC 0
  INTERRUPT OFF 21
  INTERRUPT OFF 22
  INTERRUPT OFF 23
  rsi_result = RSI_OFF( )
  IF rsi_result <> RSIOK THEN
    HALT
  ENDIF
  rsi_result = RSI_DELETE(rsi_context)
END

DEF stop_weld( )
  BRAKE
  ; Switch the arc off here.
  HALT
END
"""
