"""The Thumb instructions for an expression."""

from host_tools.compiler.code import Binary, Constant, Expression, Load, Saturate, Variable
from host_tools.compiler.targets.thumb_assembler import Assembler, Operand

_MNEMONICS = {"+": "add", "-": "sub", "*": "mul", "&": "and_", "<<": "lsl", ">>": "asr"}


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
        case Binary("+" | "-" as operator, left, Constant(value)) if 0 <= value < 8:
            asm.op(_MNEMONICS[operator], result, evaluate(asm, left), value)
        case Binary("&", left, Constant(mask)) if mask > 255 and not mask & mask + 1:
            raised, spare = Variable("raised"), 32 - mask.bit_length()
            asm.op("lsl", raised, evaluate(asm, left), spare)
            asm.op("lsr", result, raised, spare)
        case Binary():
            _on_registers(asm, expression, result)
    return result


def operand(asm: Assembler, expression: Expression) -> Operand:
    """For the right of a comparison."""
    if isinstance(expression, Constant) and 0 <= expression.value < 256:
        return expression.value
    return evaluate(asm, expression)


def _on_registers(asm: Assembler, expression: Binary, result: Variable) -> None:
    # The deeper side goes first, to need fewer registers.
    if isinstance(expression.left, Binary):
        left, right = evaluate(asm, expression.left), evaluate(asm, expression.right)
    else:
        right, left = evaluate(asm, expression.right), evaluate(asm, expression.left)
    operator = expression.operator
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
    if asm.wide:
        asm.op("udiv", number, number, divisor)
        return
    # Long division: the 16 bits of the quotient enter as those of the dividend leave.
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


def saturate(asm: Assembler, statement: Saturate) -> None:
    value, bits = statement.variable, statement.bits
    if asm.wide:
        name, opcode = ("ssat", 0xF300) if statement.signed else ("usat", 0xF380)
        meaning = f"{name} r{{0}}, {bits + statement.signed}, r{{0}}"
        asm.encoded(meaning, lambda r: [opcode | r, r << 8 | bits], [value], [value], [value])
        return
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
