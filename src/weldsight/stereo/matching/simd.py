"""Explicit 32-lane SIMD vectors for Numba kernels.

Numba widens bytes to 64 bits, and seldom vectorizes loops as short as a disparity range. This
module exposes LLVM's vector types instead, which compile for any processor. Operators work lane by
lane and keep their element type, and a scalar operand is broadcast. No access is bounds-checked.
The functions exist only inside compiled code.

Numba's cache does not detect changes to the modules that a kernel imports: delete `__pycache__`
after editing this one.

Beside `numba.extending`'s `lower_builtin`, `models` and `register_model`, this module relies on
the following internals, which a release of Numba or llvmlite may change:

- `numba.core.typing.templates`: `AbstractTemplate` and `infer_global`.
- `numba.core.types`: subclassing `Type`; `Function`, `VarArg`, `Any`, `Number`, `integer_domain`.
- `numba.core.cgutils.get_or_insert_function`.
- The target context's `cast`, `make_array`, `get_value_type` and `get_dummy_value`, and the data
  model manager's `lookup`.
- `llvmlite.ir`: `VectorType`, `intrinsic_name` and `as_pointer` of types, and the builder's
  `shuffle_vector`, `insert_element`, `asm`, `cttz`, pointer `bitcast` and `load(typ=...)`.
- LLVM's intrinsics and their name mangling: `llvm.{s,u}min`, `llvm.{s,u}max`,
  `llvm.{s,u}add.sat`, `llvm.abs`, `llvm.fabs`, `llvm.ctpop` and `llvm.vector.reduce.umin`.
"""

# mypy: disable-error-code="no-untyped-call, import-untyped"

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

LANE_COUNT = 32
type SimdVector = Any  # For annotations; values exist only inside compiled code.
_INT32 = ir.IntType(32)


class _VectorType(types.Type):
    """The Numba type of LANE_COUNT values of `element_type`."""

    def __init__(self, element_type: Any) -> None:
        self.element_type = element_type
        super().__init__(f"simd_vector({element_type})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    """Represents a `_VectorType` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element = manager.lookup(vector_type.element_type).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, LANE_COUNT))


def _register_function(
    infer_type: Callable[..., Any], emit: Callable[..., Any], function: Any = None
) -> Any:
    """Register a function with Numba, and return the object that kernels call.

    `infer_type` maps the argument types to the result type, and `emit` generates the LLVM IR.
    `function` is an operator to overload for vectors, or None to create a new function.
    """
    signatures: list[tuple[Any, ...]] = [
        (_VectorType,),
        (_VectorType, types.Any),
        (types.Number, _VectorType),
    ]
    is_operator = function is not None
    if not is_operator:
        function, signatures = (lambda: None), [(types.VarArg(types.Any),)]

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, arg_types: Any, _: Any) -> Any:
            has_vector = any(isinstance(arg_type, _VectorType) for arg_type in arg_types)
            return infer_type(*arg_types)(*arg_types) if has_vector or not is_operator else None

    templates.infer_global(function, types.Function(Template))
    for signature in signatures:
        lower_builtin(function, *signature)(emit)
    return function


def _emit_shuffle(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, LANE_COUNT)(list(indices)))


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, target_type: _VectorType
) -> Any:
    """Broadcast a scalar to `target_type`. A vector is returned unchanged."""
    if isinstance(value_type, _VectorType):
        return value
    value = context.cast(builder, value, value_type, target_type.element_type)
    undefined = context.get_value_type(target_type)(ir.Undefined)
    vector = builder.insert_element(undefined, value, _INT32(0))
    return _emit_shuffle(builder, vector, vector, [0] * LANE_COUNT)


def _emit_intrinsic(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    """Call the overload of the LLVM intrinsic `name` for the first argument's vector type."""
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    suffix = f"v{LANE_COUNT}{args[0].type.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, function_type, f"{name}.{suffix}")
    return builder.call(function, args)


def _get_vector_type(*arg_types: Any) -> _VectorType:
    """Return the vector type among the last two arguments, which excludes a select's mask."""
    return next(arg_type for arg_type in arg_types[-2:] if isinstance(arg_type, _VectorType))


def _register_operation(
    integer_op: Any,
    float_op: Any = None,
    function: Any = None,
    infer_type: Any = _get_vector_type,
) -> Any:
    """Register an operation whose scalar operands are broadcast. See `_register_function`.

    `integer_op` and `float_op` are each a comparison such as "<", the name of a builder method, an
    LLVM intrinsic in which "?" stands for "s" (signed) or "u", or a function that emits the IR.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = _get_vector_type(*signature.args)
        vectors = [
            _emit_broadcast(context, builder, arg, arg_type, vector_type)
            for arg, arg_type in zip(args, signature.args, strict=True)
        ]
        is_float = vector_type.element_type == types.float32
        operation = float_op if is_float else integer_op
        if not isinstance(operation, str):
            return operation(builder, *vectors)
        is_signed = getattr(vector_type.element_type, "signed", False)
        if operation.startswith("llvm."):
            name = operation.replace("?", "s" if is_signed else "u")
            return _emit_intrinsic(builder, name, vectors[0].type, *vectors)
        if operation[0] in "<>":
            compare_integers = builder.icmp_signed if is_signed else builder.icmp_unsigned
            compare = builder.fcmp_ordered if is_float else compare_integers
            return compare(operation, *vectors)
        return getattr(builder, operation)(*vectors)

    return _register_function(infer_type, emit, function)


def _emit_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the address of the element at the flat index `args[1]` in the array `args[0]`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    llvm_type = context.get_value_type(signature.return_type)
    address = _emit_address(context, builder, signature, args)
    return builder.load(builder.bitcast(address, llvm_type.as_pointer()), align=1, typ=llvm_type)


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _emit_address(context, builder, signature, args)
    builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)
    return context.get_dummy_value()


def _emit_load_scalar(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = builder.load(_emit_address(context, builder, signature, args))
    return context.cast(builder, value, signature.args[0].dtype, signature.return_type)


def _emit_store_scalar(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _emit_address(context, builder, signature, args))
    return context.get_dummy_value()


def _emit_block_offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # The empty assembly stops LLVM from unrolling loops of two or three blocks, which is slower.
    block = args[0]
    block = builder.asm(ir.FunctionType(block.type, [block.type]), "", "=r,0", [block], False)
    return builder.mul(block, block.type(LANE_COUNT))


def _emit_cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = _emit_broadcast(context, builder, args[0], signature.args[0], signature.return_type)
    llvm_type = context.get_value_type(signature.return_type)
    if value.type == llvm_type:
        return value
    source_type = signature.args[0].element_type
    is_signed = getattr(source_type, "signed", False)
    if source_type == types.float32:
        return builder.trunc(builder.fptosi(value, ir.VectorType(_INT32, LANE_COUNT)), llvm_type)
    if signature.return_type.element_type == types.float32:
        return (builder.sitofp if is_signed else builder.uitofp)(value, llvm_type)
    if llvm_type.element.width < value.type.element.width:
        return builder.trunc(value, llvm_type)
    return (builder.sext if is_signed else builder.zext)(value, llvm_type)


def _emit_select(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if_true, if_false = (
        _emit_broadcast(context, builder, arg, arg_type, signature.return_type)
        for arg, arg_type in zip(args[1:], signature.args[1:], strict=True)
    )
    return builder.select(args[0], if_true, if_false)


def _emit_average(builder: Any, first: Any, second: Any) -> Any:
    wide_type = ir.VectorType(ir.IntType(16), LANE_COUNT)
    total = builder.add(builder.zext(first, wide_type), builder.zext(second, wide_type))
    ones = wide_type([1] * LANE_COUNT)
    return builder.trunc(builder.lshr(builder.add(total, ones), ones), first.type)


def _emit_find_first(builder: Any, mask: Any) -> Any:
    return builder.cttz(builder.bitcast(mask, _INT32), ir.IntType(1)(0))


def _register_operators() -> None:
    for name, integer_op, float_op in (
        ("add", "add", lambda builder, *vectors: builder.fadd(*vectors, flags=["contract"])),
        ("mul", "mul", lambda builder, *vectors: builder.fmul(*vectors, flags=["contract"])),
        ("sub", "sub", "fsub"),
        ("truediv", None, "fdiv"),
        ("and", "and_", None),
        ("or", "or_", None),
        ("xor", "xor", None),
        ("rshift", "ashr", None),
    ):
        for method_name in (f"__{name}__", f"__i{name}__"):
            _register_operation(integer_op, float_op, getattr(operator, method_name))
    for comparison, symbol in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">")):
        _register_operation(symbol, symbol, comparison, lambda *_: _VectorType(types.boolean))


_register_operators()

# load(array, index) and store(array, index, vector); `index` is flat, into a contiguous array.
load = _register_function(lambda array, _: _VectorType(array.dtype), _emit_load)
store = _register_function(lambda *_: types.none, _emit_store)

# The same for one element, without the check for a negative index that `array[index]` makes.
load_scalar = _register_function(
    lambda array, _: types.int64 if array.dtype in types.integer_domain else array.dtype,
    _emit_load_scalar,
)
store_scalar = _register_function(lambda *_: types.none, _emit_store_scalar)

# block_offset(block) is block * LANE_COUNT, and keeps the enclosing loop from being unrolled.
block_offset = _register_function(lambda block: block, _emit_block_offset)

# cast(value, dtype) converts a vector, or broadcasts a scalar, to a type such as np.int16.
cast = _register_function(lambda _, target: _VectorType(target.dtype), _emit_cast)

# Lane-wise, as in NumPy.
where = _register_function(_get_vector_type, _emit_select)
minimum = _register_operation(
    "llvm.?min", lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
)
maximum = _register_operation(
    "llvm.?max", lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)
absolute = _register_operation(
    lambda builder, a: _emit_intrinsic(builder, "llvm.abs", a.type, a, ir.IntType(1)(0)),
    "llvm.fabs",
)
add_saturating = _register_operation("llvm.?add.sat")
popcount = _register_operation("llvm.ctpop")
average = _register_operation(_emit_average)  # of two uint8 vectors, rounded up

# shift_up(previous, current) gives each lane of `current` its predecessor, and
# shift_down(current, following) its successor. The adjacent vector fills the vacated lane.
shift_up = _register_operation(
    lambda builder, a, b: _emit_shuffle(builder, a, b, range(LANE_COUNT - 1, 2 * LANE_COUNT - 1))
)
shift_down = _register_operation(
    lambda builder, a, b: _emit_shuffle(builder, a, b, range(1, LANE_COUNT + 1))
)

# reduce_min(vector) is the smallest lane of an unsigned vector.
reduce_min = _register_operation(
    lambda builder, a: _emit_intrinsic(builder, "llvm.vector.reduce.umin", a.type.element, a),
    infer_type=lambda vector_type: vector_type.element_type,
)
# find_first(mask) is the index of the first true lane, or LANE_COUNT if there is none.
find_first = _register_operation(_emit_find_first, infer_type=lambda _: types.int32)
