/* Adds to each translated block the stores that append its events to the trace. */
#include "tool.h"

#include "machine.h"
#include "pub_tool_machine.h"

typedef struct {
    IRSB *out;
    IRExpr *cursor; /* as the block found it */
    UInt events;    /* appended by the block so far */
    Addr instruction;
    UInt ordinal; /* of the instruction's next event */
    treatment how;
} emitter;

static IRExpr *word(ULong value) {
    return IRExpr_Const(IRConst_U64(value));
}

/* Instrumented code must be flat: every operand is a temporary or a constant. */
static IRExpr *assign(emitter *e, IRExpr *value) {
    IRTemp temporary = newIRTemp(e->out->tyenv, typeOfIRExpr(e->out->tyenv, value));
    addStmtToIRSB(e->out, IRStmt_WrTmp(temporary, value));
    return IRExpr_RdTmp(temporary);
}

static IRExpr *unary(emitter *e, IROp op, IRExpr *a) {
    return assign(e, IRExpr_Unop(op, a));
}

static IRExpr *binary(emitter *e, IROp op, IRExpr *a, IRExpr *b) {
    return assign(e, IRExpr_Binop(op, a, b));
}

static IRExpr *load(emitter *e, event **variable) {
    return assign(e, IRExpr_Load(Iend_LE, Ity_I64, word((Addr)variable)));
}

static IRExpr *general_register(emitter *e, Int number) {
    return assign(e, IRExpr_Get(register_offset(number), Ity_I64));
}

static IRExpr *next_slot(emitter *e) {
    return binary(e, Iop_Add64, e->cursor, word(e->events * sizeof(event)));
}

static void open_block(emitter *e) {
    IRDirty *call = unsafeIRDirty_0_N(0, "record_flush",
                                      VG_(fnptr_to_fnentry)((void *)record_flush), mkIRExprVec_0());
    call->guard = binary(e, Iop_CmpLT64U, load(e, &record_limit), load(e, &record_cursor));
    call->mFx = Ifx_Modify;
    call->mAddr = word((Addr)&record_cursor);
    call->mSize = sizeof(event *);
    addStmtToIRSB(e->out, IRStmt_Dirty(call));
    e->cursor = load(e, &record_cursor);
}

static void publish_cursor(emitter *e) {
    addStmtToIRSB(e->out, IRStmt_Store(Iend_LE, word((Addr)&record_cursor), next_slot(e)));
}

/* `value` is below 2^VALUE_BITS. */
static void emit(emitter *e, site_kind kind, UInt size, IRExpr *value) {
    ULong number = record_site(e->instruction, e->ordinal++, kind, size);
    IRExpr *tagged = binary(e, Iop_Or64, value, word(number << VALUE_BITS));
    addStmtToIRSB(e->out, IRStmt_Store(Iend_LE, next_slot(e), tagged));
    e->events++;
}

static IRExpr *low_bits(emitter *e, IRExpr *address) {
    return binary(e, Iop_And64, address, word(VALUE_MASK));
}

static void emit_access(emitter *e, IRExpr *address, Int size) {
    if (e->how != NO_ACCESS && e->how != HIDDEN_ACCESS) {
        emit(e, SITE_ACCESS, (UInt)size, addresses_have_tags ? low_bits(e, address) : address);
    }
}

/* A masked-out element counts as another page: whether it is touched is the leak. */
static void emit_guarded_access(emitter *e, IRExpr *guard, IRExpr *address, Int size) {
    emit_access(e, assign(e, IRExpr_ITE(guard, address, word(0))), size);
}

static void emit_hidden_access(emitter *e, memory_operand operand) {
    IRExpr *address = word((ULong)operand.displacement);
    if (operand.base != NO_REGISTER) {
        address = binary(e, Iop_Add64, address, general_register(e, operand.base));
    }
    if (operand.index != NO_REGISTER) {
        IRExpr *index = general_register(e, operand.index);
        if (operand.width != WHOLE_INDEX) {
            const IROp widen = operand.width == SIGNED_LOW_HALF ? Iop_32Sto64 : Iop_32Uto64;
            index = unary(e, widen, unary(e, Iop_64to32, index));
        }
        IRExpr *scale = IRExpr_Const(IRConst_U8(operand.scale));
        address = binary(e, Iop_Add64, address, binary(e, Iop_Shl64, index, scale));
    }
    /* A prefetch never faults, so its address may be anything. */
    emit(e, SITE_ACCESS, operand.size, low_bits(e, address));
}

/* Emits a division's operand, split into 32-bit pieces so that each fits an event. */
static void emit_operand(emitter *e, IRExpr *value) { /* NOLINT(misc-no-recursion) */
    static const struct {
        IRType type;
        IROp low, high;
    } halves[] = {
        {Ity_I64, Iop_64to32, Iop_64HIto32},
        {Ity_I128, Iop_128to64, Iop_128HIto64},
        {Ity_V128, Iop_V128to64, Iop_V128HIto64},
        {Ity_V256, Iop_V256toV128_0, Iop_V256toV128_1},
    };
    IRType type = typeOfIRExpr(e->out->tyenv, value);
    if (type == Ity_I32) {
        emit(e, SITE_OPERAND, 0, unary(e, Iop_32Uto64, value));
    } else if (type == Ity_F32) {
        emit_operand(e, unary(e, Iop_ReinterpF32asI32, value));
    } else if (type == Ity_V128 && e->how == HALF_DIVISION) {
        emit_operand(e, unary(e, Iop_V128to64, value));
        return;
    } else if (type == Ity_F64) {
        emit_operand(e, unary(e, Iop_ReinterpF64asI64, value));
    }
    for (UInt i = 0; i < sizeof halves / sizeof *halves; i++) {
        if (halves[i].type == type) {
            emit_operand(e, unary(e, halves[i].low, value));
            emit_operand(e, unary(e, halves[i].high, value));
        }
    }
}

static void emit_register_operand(emitter *e, Int number, UInt size) {
    if (number != NO_REGISTER) {
        IRExpr *value = general_register(e, number);
        emit_operand(e, size == 8 ? value : unary(e, Iop_64to32, value));
    }
}

static void emit_if_division(emitter *e, IROp op, IRExpr *dividend, IRExpr *divisor) {
    switch (op) {
    case Iop_Div32F0x4: /* The other lanes of these two pass through. */
    case Iop_Div64F0x2: {
        IROp low_lane = op == Iop_Div32F0x4 ? Iop_V128to32 : Iop_V128to64;
        emit_operand(e, unary(e, low_lane, dividend));
        emit_operand(e, unary(e, low_lane, divisor));
        break;
    }
    case Iop_DivU32:
    case Iop_DivS32:
    case Iop_DivU64:
    case Iop_DivS64:
    case Iop_DivModU64to32:
    case Iop_DivModS64to32:
    case Iop_DivModU128to64:
    case Iop_DivModS128to64:
    case Iop_DivF32:
    case Iop_DivF64:
    case Iop_Div32Fx4:
    case Iop_Div64Fx2:
    case Iop_Div32Fx8:
    case Iop_Div64Fx4:
        emit_operand(e, dividend);
        emit_operand(e, divisor);
        break;
    default:
        break;
    }
}

static void on_expression(emitter *e, const IRExpr *x) {
    if (x->tag == Iex_Load) {
        emit_access(e, x->Iex.Load.addr, sizeofIRType(x->Iex.Load.ty));
    } else if (x->tag == Iex_Binop) {
        emit_if_division(e, x->Iex.Binop.op, x->Iex.Binop.arg1, x->Iex.Binop.arg2);
    } else if (x->tag == Iex_Triop) { /* the first argument is the rounding mode */
        const IRTriop *operation = x->Iex.Triop.details;
        emit_if_division(e, operation->op, operation->arg2, operation->arg3);
    }
}

static void on_instruction(emitter *e, Addr address, UInt length) {
    memory_operand operand;
    e->how = decode((const UChar *)address, length, &operand);
    e->instruction = address;
    e->ordinal = 0;
    if (e->how == HIDDEN_ACCESS) {
        emit_hidden_access(e, operand);
    } else if (e->how == HIDDEN_DIVISION) {
        emit_register_operand(e, operand.base, operand.size);
        emit_register_operand(e, operand.index, operand.size);
    }
}

static Int size_of(const emitter *e, const IRExpr *value) {
    return sizeofIRType(typeOfIRExpr(e->out->tyenv, value));
}

/* Copies a statement, with its events before it. */
static void on_statement(emitter *e, IRStmt *s) {
    IRStmt *afterwards = NULL;
    switch (s->tag) {
    case Ist_IMark:
        addStmtToIRSB(e->out, s);
        on_instruction(e, s->Ist.IMark.addr, s->Ist.IMark.len);
        return;
    case Ist_WrTmp:
        on_expression(e, s->Ist.WrTmp.data);
        break;
    case Ist_Store:
        emit_access(e, s->Ist.Store.addr, size_of(e, s->Ist.Store.data));
        break;
    case Ist_CAS:
        emit_access(e, s->Ist.CAS.details->addr, size_of(e, s->Ist.CAS.details->dataLo));
        break;
    case Ist_LoadG: {
        const IRLoadG *load = s->Ist.LoadG.details;
        emit_guarded_access(e, load->guard, load->addr, size_of(e, load->alt));
        break;
    }
    case Ist_StoreG: {
        const IRStoreG *store = s->Ist.StoreG.details;
        emit_guarded_access(e, store->guard, store->addr, size_of(e, store->data));
        break;
    }
    case Ist_Dirty: {
        const IRDirty *call = s->Ist.Dirty.details;
        if (call->mFx != Ifx_None) {
            emit_access(e, call->mAddr, call->mSize);
        }
        afterwards = cpuid_amendment(e->out, call);
        break;
    }
    case Ist_Exit: /* Other kinds of exit are Valgrind's own checks. */
        if (s->Ist.Exit.jk == Ijk_Boring) {
            emit(e, SITE_BRANCH, 0, unary(e, Iop_1Uto64, s->Ist.Exit.guard));
        }
        publish_cursor(e);
        break;
    default:
        break;
    }
    addStmtToIRSB(e->out, s);
    if (afterwards != NULL) {
        addStmtToIRSB(e->out, afterwards);
    }
}

IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
                 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
                 IRType host_word) {
    (void)closure, (void)layout, (void)extents, (void)host, (void)guest_word, (void)host_word;
    emitter e = {.out = deepCopyIRSBExceptStmts(in)};
    Int next = 0;
    for (; next < in->stmts_used && in->stmts[next]->tag != Ist_IMark; next++) {
        addStmtToIRSB(e.out, in->stmts[next]); /* Valgrind's preamble */
    }
    open_block(&e);
    for (; next < in->stmts_used; next++) {
        on_statement(&e, in->stmts[next]);
    }
    if ((in->jumpkind == Ijk_Call && e.how != NO_CALL) || in->jumpkind == Ijk_Ret) {
        emit(&e, in->jumpkind == Ijk_Call ? SITE_CALL : SITE_RETURN, 0, in->next);
    } else if (in->next->tag != Iex_Const) {
        emit(&e, SITE_BRANCH, 0, in->next);
    }
    publish_cursor(&e);
    return e.out;
}
