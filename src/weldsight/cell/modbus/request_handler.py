"""Execution of single Modbus TCP requests. pymodbus decodes, validates and encodes the frames."""

import time
from collections.abc import Sequence

from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.modbus.holding_registers import VALUE_COUNTS, HoldingRegisters
from weldsight.cell.modbus.input_registers import read_input_registers
from weldsight.cell.modbus.settings import WordOrder
from weldsight.optional_dependencies import require_extra

with require_extra("cell"):
    from pymodbus import ExcCodes, ModbusIOException
    from pymodbus.framer.base import FramerSocket
    from pymodbus.pdu import ModbusPdu, PDUexception

# Modbus function codes.
_READ_HOLDING = 3
_READ_INPUT = 4
_WRITE_SINGLE = 6
_WRITE_MULTIPLE = 16

# Byte offsets in a Modbus TCP frame.
_UNIT_ID_OFFSET = 6
_FUNCTION_CODE_OFFSET = 7


class RequestHandler:
    """Reads and writes the cell's registers on behalf of any unit id."""

    def __init__(self, shared_state: SharedState, word_order: WordOrder) -> None:
        self._shared_state = shared_state
        self._word_order = word_order
        self._holding_registers = HoldingRegisters(shared_state)
        self._framer = FramerSocket(True, None)

    async def handle_request(self, request: bytes) -> bytes:
        """Return the response frame for `request`, which is one whole frame with its header."""
        response = await self._build_response(request)
        response.transaction_id = int.from_bytes(request[:2])
        response.dev_id = request[_UNIT_ID_OFFSET]
        return self._framer.buildFrame(response)

    async def _build_response(self, request: bytes) -> ModbusPdu:
        function_code = request[_FUNCTION_CODE_OFFSET]
        if function_code not in (_READ_HOLDING, _READ_INPUT, _WRITE_SINGLE, _WRITE_MULTIPLE):
            return PDUexception(0, function_code, ExcCodes.ILLEGAL_FUNCTION)
        try:
            _, pdu = self._framer.handleFrame(request, 0, 0)
        except ModbusIOException:  # The length does not match the function code.
            pdu = None
        if pdu is None:
            return PDUexception(0, function_code, ExcCodes.ILLEGAL_VALUE)
        return await pdu.build_response(self._read_registers, self._write_registers)

    async def _read_registers(
        self, _unit_id: int, function_code: int, address: int, count: int
    ) -> list[int] | ExcCodes:
        if function_code == _READ_INPUT:
            registers = read_input_registers(self._shared_state, self._word_order, time.monotonic())
        else:
            registers = self._holding_registers.read_values()
        if address + count > len(registers):
            return ExcCodes.ILLEGAL_ADDRESS
        return registers[address : address + count]

    async def _write_registers(
        self, _unit_id: int, _function_code: int, address: int, values: Sequence[int]
    ) -> ExcCodes | None:
        if address + len(values) > len(VALUE_COUNTS):
            return ExcCodes.ILLEGAL_ADDRESS
        if not self._holding_registers.write_values(address, values):
            return ExcCodes.ILLEGAL_VALUE
        return None
