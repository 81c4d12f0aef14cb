"""The RSI context: an `.rsix` file for RSI 4.0 and later, and a wiring sheet for RSIVisual."""

from xml.etree import ElementTree

from weldsight.cell.rsi.protocol import DECIMALS
from weldsight.cell.rsi.settings import RsiSettings

CONTEXT_NAME = "weldsight"
ETHERNET_FILE = "weldsight_ethernet.xml"
NOTICE = "Written by weldsight rsi-files. It has never met a real controller."
FLAGS = ("Valid", "Steered", "Limited", "Alarm")
_TIMEOUT_CYCLE_COUNT = 100
_MONITOR_MARGIN_MM = 1.0

# From the blueprints that RSIVisual 4.1 and 5.0 embed in each `.rsix` file.
_TYPE_IDS = {
    "Ethernet": 64,
    "PosCorr": 27,
    "PosCorrMon": 81,
    "Map2Sen_PInt": 16,
    "Map2Sen_PRea": 17,
}
_NON_RUNTIME_PARAMETERS = ("ConfigFile", "RefCorrSys")  # They have their own ParamId sequence.
_BASE_FRAME = 1
_ETHERNET_ID = "Ethernet_1"

_Parameter = tuple[str, int, float | str]  # Name, ParamId, ParamValue


def format_rsix(settings: RsiSettings) -> str:
    """Return the context in schema 2.0.0, in which ports and parameters count from 0."""
    limit_mm = settings.max_correction_mm
    root = ElementTree.Element(
        "RsiContext",
        {
            "xsi:schemaLocation": "RsiContext RsiContext.xsd",
            "SchemaVersion": "2.0.0",
            "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
            "xmlns": "RsiContext",
        },
    )
    objects = ElementTree.SubElement(root, "RsiObjects", xmlns="RsiDriver")
    ethernet: list[_Parameter] = [
        ("ConfigFile", 0, ETHERNET_FILE),
        ("Timeout", 0, _TIMEOUT_CYCLE_COUNT),
        ("Flag", 3, -1),
        ("Precision", 7, DECIMALS),
    ]
    correction: list[_Parameter] = [
        *((f"LowerLim{axis}", index, -limit_mm) for index, axis in enumerate("XYZ")),
        *((f"UpperLim{axis}", index, limit_mm) for index, axis in enumerate("XYZ", 3)),
        ("MaxRotAngle", 6, 5),
        ("RefCorrSys", 0, _BASE_FRAME),
    ]
    monitor: list[_Parameter] = [
        ("MaxTrans", 0, limit_mm + _MONITOR_MARGIN_MM),
        ("MaxRotAngle", 1, 6),
    ]
    _add_object(objects, "Ethernet", [], ethernet)
    _add_object(objects, "PosCorr", [0, 1, 2], correction)
    _add_object(objects, "PosCorrMon", [], monitor)
    for index in range(1, len(FLAGS) + 1):
        _add_object(objects, "Map2Sen_PInt", [2 + index], [("Index", 0, index)])
    _add_object(objects, "Map2Sen_PRea", [3 + len(FLAGS)], [("Index", 0, 1)])
    ElementTree.indent(root, "   ")
    body = ElementTree.tostring(root, "unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {NOTICE} -->\n{body}\n'


def _add_object(
    objects: ElementTree.Element,
    type_name: str,
    ethernet_outputs: list[int],
    parameters: list[_Parameter],
) -> None:
    """Append an object whose inputs, in order, are connected to `ethernet_outputs`."""
    number = 1 + sum(each.get("ObjType") == type_name for each in objects)
    element = ElementTree.SubElement(
        objects,
        "RsiObject",
        ObjTypeId=str(_TYPE_IDS[type_name]),
        ObjType=type_name,
        ObjId=f"{type_name}_{number}",
    )
    if ethernet_outputs:
        inputs = ElementTree.SubElement(element, "Inputs")
        for index, output in enumerate(ethernet_outputs):
            ElementTree.SubElement(
                inputs, "Input", InIdx=str(index), OutObjId=_ETHERNET_ID, OutIdx=str(output)
            )
    parent = ElementTree.SubElement(element, "Parameters")
    for name, index, value in parameters:
        ElementTree.SubElement(
            parent,
            "Parameter",
            {"IsRuntime": "false"} if name in _NON_RUNTIME_PARAMETERS else {},
            Name=name,
            ParamId=str(index),
            ParamValue=value if isinstance(value, str) else f"{value:g}",
        )


def format_wiring_sheet(settings: RsiSettings) -> str:
    """Return the same context as instructions. RSI 3's three files must come from RSIVisual."""
    limit_mm = settings.max_correction_mm
    flags = "\n".join(
        f"MAP2SEN_PINT  Index = {index}    input from ETHERNET Out{index + 3} (Seam.{flag})"
        for index, flag in enumerate(FLAGS, 1)
    )
    return f"""\
{NOTICE}

For RSI 3, and for a later RSI that rejects {CONTEXT_NAME}.rsix.
Place these objects in RSIVisual, and save the context as "{CONTEXT_NAME}". Copy all its files and
{ETHERNET_FILE} to C:\\KRC\\ROBOTER\\Config\\User\\Common\\SensorInterface.
The controller's RSI interface must have the address {settings.controller}.

ETHERNET      ConfigFile = {ETHERNET_FILE}
              Precision = {DECIMALS}
              Timeout = {_TIMEOUT_CYCLE_COUNT}

POSCORR       RefCorrSys = Base
              LowerLimX, LowerLimY, LowerLimZ = {-limit_mm:g}
              UpperLimX, UpperLimY, UpperLimZ = {limit_mm:g}
              CorrX, CorrY, CorrZ from ETHERNET Out1, Out2, Out3

POSCORRMON    MaxTrans = {limit_mm + _MONITOR_MARGIN_MM:g}

{flags}
MAP2SEN_PREA  Index = 1    input from ETHERNET Out8 (Seam.Blind)
"""
