"""The Thumb instructions for an expression."""

from host_tools.compiler.code import (
    LONG_FLOOR,
    LONG_NEAREST,
    AddLong,
    Binary,
    Constant,
    Expression,
    Load,
    Saturate,
    Variable,
)
from host_tools.compiler.targets.thumb_assembler import Assembler, Operand
from host_tools.compiler.targets.thumb_encodings import with_shift

_MNEMONICS = {"+": "add", "-": "sub", "*": "mul", "&": "and_", "<<": "lsl", ">>": "asr"}
_ACCUMULATING = {
    "mla": (0xFB00, 0),
    "mls": (0xFB00, 16),
    "smlad": (0xFB20, 0),
    "smmla": (0xFB50, 0),
    "smmlar": (0xFB50, 16),
}


def evaluate(asm: Assembler, expression: Expression, result: Variable | None = None) -> Variable:
    """Returns the variable that holds the value: `result`, if that is given."""
    if isinstance(expression, Variable) and result is None:
        return expression
    result = Variable("result") if result is None else result
    match expression:
        case Variable():
            asm.move(result, expression)
        case Constant(value):
            asm.constant(result, value)
        case Load(place):
            asm.load(result, place)
        case Binary("<<" | ">>", left, Constant(0)):  # encoded, a right shift by 0 means 32
            evaluate(asm, left, result)
        case Binary("<<" | ">>" as operator, left, Constant(bits)):
            asm.op(_MNEMONICS[operator], result, evaluate(asm, left), bits)
        case Binary("+" | "-" as operator, left, Constant(value)) if abs(value) < 8:
            sign = 1 if operator == "+" else -1
            asm.op("add" if sign * value > 0 else "sub", result, evaluate(asm, left), abs(value))
        case Binary("+" | "-" as operator, left, Constant(value)):
            asm.offset(result, evaluate(asm, left), value if operator == "+" else -value)
        case Binary("-", Constant(0), right):
            asm.op("neg", result, evaluate(asm, right))
        case Binary("&", left, Constant(mask)) if mask > 255 and not mask & mask + 1:
            raised, spare = Variable("raised"), 32 - mask.bit_length()
            asm.op("lsl", raised, evaluate(asm, left), spare)
            asm.op("lsr", result, raised, spare)
        case Binary() if asm.wide:
            _in_one_instruction(asm, expression, result)
        case Binary():
            _on_low_registers(asm, expression, result)
    return result


def operand(asm: Assembler, expression: Expression) -> Operand:
    """For the right of a comparison."""
    if isinstance(expression, Constant) and 0 <= expression.value < 256:
        return expression.value
    return evaluate(asm, expression)


def accumulate(asm: Assembler, mnemonic: str, result: Variable, *operands: Variable) -> None:
    """result = left * right + addend, in the way of the mnemonic."""
    opcode, option = _ACCUMULATING[mnemonic]
    asm.encoded(
        mnemonic + " r{0}, r{1}, r{2}, r{3}",
        lambda d, n, m, a: [opcode | n, a << 12 | d << 8 | option | m],
        (result, *operands),
        [result],
        operands,
    )


def add_long(asm: Assembler, statement: AddLong) -> None:
    operands = statement.low, statement.high, evaluate(asm, statement.left), statement.right
    asm.encoded(
        "smlal r{0}, r{1}, r{2}, r{3}",
        lambda low, high, n, m: [0xFBC0 | n, low << 12 | high << 8 | m],
        operands,
        operands[:2],
        operands,
    )


def add_shifted(
    asm: Assembler, result: Variable, left: Variable, right: Variable, kind: str, bits: int
) -> None:
    meaning, operands = f"add r{{0}}, r{{1}}, r{{2}}, {kind} {bits}", (result, left, right)
    asm.encoded(meaning, with_shift("add", kind, bits), operands, [result], [left, right])


def _sides(asm: Assembler, expression: Binary) -> tuple[Variable, Variable]:
    """The deeper side goes first, to need fewer registers."""
    if isinstance(expression.left, Binary):
        return evaluate(asm, expression.left), evaluate(asm, expression.right)
    right = evaluate(asm, expression.right)
    return evaluate(asm, expression.left), right


def _in_one_instruction(asm: Assembler, expression: Binary, result: Variable) -> None:
    match expression:
        case Binary("+", Binary("*") as product, other) | Binary(
            "+", other, Binary("*") as product
        ):
            addend = evaluate(asm, other)
            accumulate(asm, "mla", result, *_sides(asm, product), addend)
        case Binary("-", other, Binary("*") as product):
            minuend = evaluate(asm, other)
            accumulate(asm, "mls", result, *_sides(asm, product), minuend)
        case Binary("+", left, Binary("<<" | ">>" as shift, right, Constant(bits))) if bits:
            sides = _sides(asm, Binary("+", left, right))
            add_shifted(asm, result, *sides, _MNEMONICS[shift], bits)
        case Binary(operator) if operator in (LONG_FLOOR, LONG_NEAREST):
            _long_product(asm, result, *_sides(asm, expression), operator == LONG_NEAREST)
        case Binary("//"):
            sides = _sides(asm, expression)
            meaning = "udiv r{0}, r{1}, r{2}"
            encode = lambda d, n, m: [0xFBB0 | n, 0xF0F0 | d << 8 | m]  # noqa: E731
            asm.encoded(meaning, encode, (result, *sides), [result], sides)
        case Binary(operator):
            asm.op(_MNEMONICS[operator], result, *_sides(asm, expression))


def _long_product(
    asm: Assembler, result: Variable, x: Variable, multiplier: Variable, to_nearest: bool
) -> None:
    if asm.has_dsp:
        accumulate(asm, "smmla" + "r" * to_nearest, result, x, multiplier, x)
        return
    low, high = Variable("low"), Variable("high")
    asm.encoded(
        "smull r{0}, r{1}, r{2}, r{3}",
        lambda lo, hi, n, m: [0xFB80 | n, lo << 12 | hi << 8 | m],
        (low, high, x, multiplier),
        [low, high],
        [x, multiplier],
    )
    if to_nearest:
        add_shifted(asm, high, high, low, "lsr", 31)
    asm.op("add", result, high, x)


def _on_low_registers(asm: Assembler, expression: Binary, result: Variable) -> None:
    (left, right), operator = _sides(asm, expression), expression.operator
    if operator in ("+", "-"):
        asm.op(_MNEMONICS[operator], result, left, right)
        return

    # The others overwrite their left operand, which is best one that nothing else needs.
    if operator in ("*", "&") and not isinstance(expression.right, Variable):
        left, right = right, left
    worked = result if result is left else Variable("worked")
    asm.move(worked, left)
    if operator == "//":
        _divide(asm, worked, right)
    else:
        asm.update(_MNEMONICS[operator], worked, right)
    asm.move(result, worked)


def _divide(asm: Assembler, number: Variable, divisor: Variable) -> None:
    """Long division: the 16 bits of the quotient enter as those of the dividend leave."""
    rest, count = Variable("rest"), Variable("count")
    asm.op("lsr", rest, number, 16)
    asm.op("lsl", number, number, 16)
    asm.constant(count, 16)
    with asm.loop_while("ne"):
        asm.op("add", number, number, number)
        asm.update("adc", rest, rest)
        asm.compare(rest, divisor)
        with asm.unless("cc"):
            asm.op("sub", rest, rest, divisor)
            asm.update("add", number, 1)
        asm.update("sub", count, 1)


def saturate(asm: Assembler, statement: Saturate, source: Expression) -> None:
    """The statement's variable gets `source`, saturated."""
    value, bits = statement.variable, statement.bits
    if asm.wide:
        shift = 0
        match source:
            case Binary(">>", left, Constant(shift)):
                source = left
        name, opcode = ("ssat", 0xF300) if statement.signed else ("usat", 0xF380)
        meaning = f"{name} r{{0}}, {bits + statement.signed}, r{{1}}" + f", asr {shift}" * bool(
            shift
        )
        opcode, last = opcode | bool(shift) << 5, shift >> 2 << 12 | (shift & 3) << 6 | bits
        given = evaluate(asm, source)
        asm.encoded(
            meaning, lambda d, n: [opcode | n, d << 8 | last], [value, given], [value], [given]
        )
        return
    evaluate(asm, source, value)
    excess = Variable("excess")
    asm.op("asr", excess, value, bits)
    if statement.signed:
        asm.update("add", excess, 1)
        asm.op("lsr", excess, excess, 1)
    with asm.unless("eq"):
        if statement.signed:
            asm.op("asr", excess, value, 31)
            asm.constant(value, 2**bits)
            asm.update("sub", value, 1)
            asm.update("eor", value, excess)
        else:
            asm.op("asr", value, value, 31)
            asm.op("mvn", value, value)
            asm.op("lsr", value, value, 32 - bits)
