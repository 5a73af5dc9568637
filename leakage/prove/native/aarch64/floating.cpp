/* Floating point. An element is worked out if all its inputs are known. Otherwise its rule says
 * only what it depends on. */
#include "aarch64/elements.h"
#include "aarch64/float_unit.h"

#include <algorithm>

namespace aarch64 {
namespace {

constexpr u64 FLOATING_EXCEPTIONS = FPSR_BITS & ~SATURATED;

/* One element's known inputs. Unpacking one may raise an exception, so it is done on demand. */
struct Floats : FloatUnit {
    const Elements &x;

    Real a() {
        return unpack(x.a.bits, x.it.sources[0].size);
    }
    Real b() {
        return unpack(x.b.bits, x.it.sources[0].size);
    }
    Real c() {
        return unpack(x.c.bits, x.it.sources[0].size);
    }
    u64 result(const Real &value) {
        return pack(value, x.it.size);
    }
    u64 sign() const {
        return u64{1} << (x.width() - 1);
    }
    /* Takes the rounding from the letter at that place in the mnemonic, as from the z of fcvtzs.
     * Any letter but n, p, m, z or a leaves FPCR's rounding. */
    void round_as_named(unsigned place) {
        std::size_t found = std::string_view("npmza").find(x.it.name[place]);
        rounding = found == std::string_view::npos ? rounding : Rounding(found);
    }
};

Word not_computed(const Elements &x) {
    if (x.machine.is_concrete) { /* an audit's concrete machine needs the real value */
        throw Stop{Cause::UnknownInstruction};
    }
    Taint taint = x.a.taint | x.b.taint | x.c.taint | x.machine.get(FPCR).taint;
    x.raised = x.raised | (function_of(taint) & constant(FLOATING_EXCEPTIONS));
    return function_of(taint);
}

Word computed_by(u64 (*compute)(Floats &), const Elements &x) {
    Word controls = x.machine.get(FPCR);
    if (!x.are_known() || !controls.is_constant()) {
        return not_computed(x);
    }
    Floats floats{FloatUnit(controls.bits), x};
    u64 result = compute(floats);
    x.raised = x.raised | constant(floats.raised);
    return constant(result);
}

template <u64 (*compute)(Floats &)> Word exact(const Elements &x) {
    return computed_by(compute, x);
}

template <u64 (*compute)(Floats &)> Word dividing(const Elements &x) {
    x.machine.observe(Kind::Div, (x.a.taint | x.b.taint) & ~NOT_COMPUTED);
    return computed_by(compute, x);
}

namespace floats {

u64 sum(Floats &f) {
    return f.result(f.sum(f.a(), f.b()));
}

u64 difference(Floats &f) {
    Real b = f.b();
    return f.result(f.sum(f.a(), b.is_nan() ? b : -b));
}

u64 distance(Floats &f) {
    return difference(f) & ~f.sign();
}

u64 product(Floats &f) {
    return f.result(f.product(f.a(), f.b()));
}

u64 negated_product(Floats &f) {
    return product(f) ^ f.sign();
}

/* fmulx, for which zero times infinity is two. */
u64 extended_product(Floats &f) {
    Real a = f.a(), b = f.b();
    Real two = scaled_integer(a.is_negative == b.is_negative ? 2 : -2);
    return f.result(is_zero_times_infinity(a, b) ? two : f.product(a, b));
}

template <bool negates_addend, bool negates_product> u64 fused(Floats &f) {
    return f.result(
        f.fused(negates_addend ? -f.c() : f.c(), negates_product ? -f.a() : f.a(), f.b()));
}

/* Newton's steps, 2 - ab and (3 - ab) / 2, for which zero times infinity is zero. */
u64 newton_step(Floats &f) {
    bool is_for_root = f.x.it.has(23);
    Real a = f.a(), b = f.b(), start = scaled_integer(is_for_root ? 3 : 2);
    Real step = is_zero_times_infinity(a, b) ? start : f.fused(start, -a, b);
    step.exponent -= is_for_root ? 1 : 0;
    return f.result(step);
}

u64 quotient(Floats &f) {
    return f.result(f.quotient(f.a(), f.b()));
}

u64 root(Floats &f) {
    return f.result(f.square_root(f.a()));
}

/* Those with "nm" in their names take a number rather than a quiet NaN. */
u64 extreme(Floats &f) {
    std::string_view name = f.x.it.name;
    Real a = f.a(), b = f.b();
    if (name.substr(4, 2) == "nm" && a.is_nan() != b.is_nan()) {
        a = a.kind == Real::Quiet ? b : a;
        b = b.kind == Real::Quiet ? a : b;
    }
    return f.result(f.extreme(a, b, name[2] == 'a'));
}

u64 flags(Floats &f) {
    return u64(f.compare(f.a(), f.b(), f.x.it.has(4)));
}

/* The mnemonic is fcm, or fac for magnitudes, and then a condition. */
u64 condition(Floats &f) {
    std::string_view name = f.x.it.name, asked = name.substr(3);
    Real a = f.a(), b = f.b();
    if (name[1] == 'a') {
        a.is_negative = b.is_negative = false;
    }
    Relation relation = f.compare(a, b, asked != "eq");
    bool holds = (relation == Relation::Equal && asked[1] != 't') ||
                 (relation == Relation::Greater && asked[0] == 'g') ||
                 (relation == Relation::Less && asked[0] == 'l');
    return holds ? ALL : 0;
}

u64 whole(Floats &f) {
    f.round_as_named(5);
    return f.result(f.whole(f.a(), f.x.it.name[5] == 'x'));
}

u64 resized(Floats &f) {
    return f.result(f.a());
}

u64 narrowed_to_odd(Floats &f) {
    f.rounding = Rounding::ToOdd;
    return resized(f);
}

/* In these two, `amount` is the number of fraction bits that the integer has. */

u64 to_integer(Floats &f) {
    const Decoded &it = f.x.it;
    f.round_as_named(4);
    return f.to_integer(f.a(), it.amount, f.x.width(), it.name.back() == 's');
}

u64 from_integer(Floats &f) {
    const Decoded &it = f.x.it;
    u64 bits = f.x.a.bits;
    i128 integer = it.name[0] == 's' ? i128{as_signed(bits, 8 * it.sources[0].size)} : bits;
    return f.result(scaled_integer(integer, -int(it.amount)));
}

} // namespace floats

Word without_sign(const Elements &x) {
    return truncate(x.a, x.width() - 1);
}

Word with_other_sign(const Elements &x) {
    return x.a ^ constant(u64{1} << (x.width() - 1));
}

Word chosen_by_flags(const Elements &x) {
    return choose(condition_holds(x.machine, x.it.bits(15, 12)), x.a, x.b);
}

unsigned precision(const Decoded &it) {
    return it.has(22) ? 8 : 4;
}

template <unsigned sources> Rule scalar(Decoded &it) {
    take_result(it, precision(it));
    take_sources(it, sources);
    it.takes_pointers = it.operation == copy;
    return rule<elementwise>;
}

template <unsigned sources> Rule packed(Decoded &it) {
    return take_result(it, precision(it)) ? scalar<sources>(it) : nullptr;
}

Rule with_addend(Decoded &it) {
    Rule found = scalar<2>(it);
    it.sources[2] = run_of(slot_in(it, A), it.size);
    return found;
}

template <unsigned sources> Rule packed_by_element(Decoded &it) {
    Rule found = it.has(22) && it.has(21) ? nullptr : packed<sources>(it);
    unsigned index = it.has(22) ? it.bits(11, 11) : it.bits(11, 11) << 1 | it.bits(21, 21);
    it.sources[1] = run_of(slot_in(it, M), precision(it), index, 0);
    return found;
}

Rule packed_pairs(Decoded &it) {
    Rule found = packed<0>(it);
    it.sources = {alternate(it, 0), alternate(it, 1)};
    return found;
}

template <unsigned count> Rule reduced(Decoded &it) {
    scalar<1>(it);
    it.count = count;
    return rule<reduce>;
}

Rule float_immediate(Decoded &it) {
    it.immediate = expanded_float(it.bits(20, 13), precision(it));
    return scalar<0>(it);
}

Rule to_other_precision(Decoded &it) {
    constexpr unsigned SIZES[] = {4, 8, 0, 2};
    unsigned from = SIZES[it.bits(23, 22)], to = SIZES[it.bits(16, 15)];
    take_result(it, to);
    it.sources[0] = run_of(slot_in(it, N), from);
    return from != to && from != 0 && to != 0 ? rule<elementwise> : nullptr;
}

Rule to_lower_precision(Decoded &it) {
    take_half_result(it, precision(it) / 2);
    it.sources[0] = run_of(slot_in(it, N), precision(it));
    return rule<elementwise>;
}

Rule to_higher_precision(Decoded &it) {
    take_widened(it, precision(it) / 2);
    it.sources[1] = {};
    return rule<elementwise>;
}

/* If bit 21 is clear, the integer has fraction bits, which must fit in the general register. */
Rule conversion(Decoded &it) {
    Rule found = scalar<1>(it);
    if (it.name[0] == 'f') {
        it.result = it.d;
        it.result_lanes = 1;
        it.size = it.width / 8;
    } else {
        it.sources[0] = run_of(it.n, it.width / 8);
    }
    it.amount = it.has(21) ? 0 : 64 - it.bits(15, 10);
    return it.amount <= it.width ? found : nullptr;
}

Rule fixed_point(Decoded &it) {
    it.amount = 16 * precision(it) - it.bits(22, 16);
    return it.bits(22, 21) != 0 ? packed<1>(it) : nullptr;
}

void compare(const Decoded &it, Machine &machine) {
    Word raised, all = compute_elements(it, machine, raised).lanes[0];
    Flags flags = {bit(all, 3), bit(all, 2), bit(all, 1), bit(all, 0)};
    if (it.has(10)) {
        raised = choose(condition_holds(machine, it.bits(15, 12)), raised, constant(0));
        set_flags_if(it, machine, flags);
    } else {
        std::copy(flags.begin(), flags.end(), &machine.registers[NF]);
    }
    raise_exceptions(machine, raised);
}

template <unsigned sources> Rule comparison(Decoded &it) {
    scalar<sources>(it);
    return rule<compare>;
}

} // namespace

/* In these patterns, t is the precision. Half precision has rules only for conversions between
 * precisions. */
Forms floating_forms() {
    const Operation sum = exact<floats::sum>, difference = exact<floats::difference>,
                    product = exact<floats::product>, extended = exact<floats::extended_product>,
                    add_product = exact<floats::fused<false, false>>,
                    take_product = exact<floats::fused<false, true>>,
                    quotient = dividing<floats::quotient>, root = dividing<floats::root>,
                    extreme = exact<floats::extreme>, flags = exact<floats::flags>,
                    condition = exact<floats::condition>, whole = exact<floats::whole>,
                    resized = exact<floats::resized>, to_odd = exact<floats::narrowed_to_odd>,
                    to_integer = exact<floats::to_integer>,
                    from_integer = exact<floats::from_integer>;
    return {
        {"000 11110 0t1 000000 10000 nnnnn ddddd", "fmov", scalar<1>, copy},
        {"000 11110 0t1 000001 10000 nnnnn ddddd", "fabs", scalar<1>, without_sign},
        {"000 11110 0t1 000010 10000 nnnnn ddddd", "fneg", scalar<1>, with_other_sign},
        {"000 11110 0t1 000011 10000 nnnnn ddddd", "fsqrt", scalar<1>, root},
        {"000 11110 tt1 0001tt 10000 nnnnn ddddd", "fcvt", to_other_precision, resized},
        {"000 11110 0t1 001??? 10000 nnnnn ddddd",
         "frintn frintp frintm frintz frinta - frintx frinti", scalar<1>, whole},
        {"000 11110 0t1 iiiiiiii 100 00000 ddddd", "fmov", float_immediate, copy},
        {"000 11110 0t1 mmmmm 0000 10 nnnnn ddddd", "fmul", scalar<2>, product},
        {"000 11110 0t1 mmmmm 0001 10 nnnnn ddddd", "fdiv", scalar<2>, quotient},
        {"000 11110 0t1 mmmmm 0010 10 nnnnn ddddd", "fadd", scalar<2>, sum},
        {"000 11110 0t1 mmmmm 0011 10 nnnnn ddddd", "fsub", scalar<2>, difference},
        {"000 11110 0t1 mmmmm 01?? 10 nnnnn ddddd", "fmax fmin fmaxnm fminnm", scalar<2>, extreme},
        {"000 11110 0t1 mmmmm 1000 10 nnnnn ddddd", "fnmul", scalar<2>,
         exact<floats::negated_product>},
        {"000 11111 0t0 mmmmm 0 aaaaa nnnnn ddddd", "fmadd", with_addend, add_product},
        {"000 11111 0t0 mmmmm 1 aaaaa nnnnn ddddd", "fmsub", with_addend, take_product},
        {"000 11111 0t1 mmmmm 0 aaaaa nnnnn ddddd", "fnmadd", with_addend,
         exact<floats::fused<true, true>>},
        {"000 11111 0t1 mmmmm 1 aaaaa nnnnn ddddd", "fnmsub", with_addend,
         exact<floats::fused<true, false>>},
        {"000 11110 0t1 mmmmm cccc 11 nnnnn ddddd", "fcsel", scalar<2>, chosen_by_flags},
        {"000 11110 0t1 mmmmm 0010 00 nnnnn ?0000", "fcmp fcmpe", comparison<2>, flags},
        {"000 11110 0t1 00000 0010 00 nnnnn ?1000", "fcmp fcmpe", comparison<1>, flags},
        {"000 11110 0t1 mmmmm cccc 01 nnnnn ?ffff", "fccmp fccmpe", comparison<2>, flags},
        {"w00 11110 0t1 ?? 00? 000000 nnnnn ddddd",
         "fcvtns fcvtnu fcvtps fcvtpu fcvtms fcvtmu fcvtzs fcvtzu", conversion, to_integer},
        {"w00 11110 0t1 00 10? 000000 nnnnn ddddd", "fcvtas fcvtau", conversion, to_integer},
        {"w00 11110 0t1 00 01? 000000 nnnnn ddddd", "scvtf ucvtf", conversion, from_integer},
        {"w00 11110 0t0 00 01? ffffff nnnnn ddddd", "scvtf ucvtf", conversion, from_integer},
        {"w00 11110 0t0 11 00? ffffff nnnnn ddddd", "fcvtzs fcvtzu", conversion, to_integer},

        {"0q0 01110 0t1 mmmmm 110011 nnnnn ddddd", "fmla", packed<3>, add_product},
        {"0q0 01110 1t1 mmmmm 110011 nnnnn ddddd", "fmls", packed<3>, take_product},
        {"0q0 01110 0t1 mmmmm 110101 nnnnn ddddd", "fadd", packed<2>, sum},
        {"0q0 01110 1t1 mmmmm 110101 nnnnn ddddd", "fsub", packed<2>, difference},
        {"0q1 x1110 1t1 mmmmm 110101 nnnnn ddddd", "fabd", packed<2>, exact<floats::distance>},
        {"0q0 01110 ?t1 mmmmm 111101 nnnnn ddddd", "fmax fmin", packed<2>, extreme},
        {"0q0 01110 ?t1 mmmmm 110001 nnnnn ddddd", "fmaxnm fminnm", packed<2>, extreme},
        {"0q1 01110 0t1 mmmmm 110111 nnnnn ddddd", "fmul", packed<2>, product},
        {"0q0 x1110 0t1 mmmmm 110111 nnnnn ddddd", "fmulx", packed<2>, extended},
        {"0q1 01110 0t1 mmmmm 111111 nnnnn ddddd", "fdiv", packed<2>, quotient},
        {"0q0 x1110 ?t1 mmmmm 111111 nnnnn ddddd", "frecps frsqrts", packed<2>,
         exact<floats::newton_step>},
        {"0q? x1110 ?t1 mmmmm 1110?1 nnnnn ddddd", "fcmeq - - - fcmge facge fcmgt facgt", packed<2>,
         condition},
        {"0q1 01110 0t1 mmmmm 110101 nnnnn ddddd", "faddp", packed_pairs, sum},
        {"0q1 01110 ?t1 mmmmm 111101 nnnnn ddddd", "fmaxp fminp", packed_pairs, extreme},
        {"0q1 01110 ?t1 mmmmm 110001 nnnnn ddddd", "fmaxnmp fminnmp", packed_pairs, extreme},

        {"0q0 x1111 1t immmmm 0001i0 nnnnn ddddd", "fmla", packed_by_element<3>, add_product},
        {"0q0 x1111 1t immmmm 0101i0 nnnnn ddddd", "fmls", packed_by_element<3>, take_product},
        {"0q0 x1111 1t immmmm 1001i0 nnnnn ddddd", "fmul", packed_by_element<2>, product},
        {"0q1 x1111 1t immmmm 1001i0 nnnnn ddddd", "fmulx", packed_by_element<2>, extended},

        {"011 11110 0t1 10000 110110 nnnnn ddddd", "faddp", reduced<2>, sum},
        {"011 11110 ?t1 10000 111110 nnnnn ddddd", "fmaxp fminp", reduced<2>, extreme},
        {"011 11110 ?t1 10000 110010 nnnnn ddddd", "fmaxnmp fminnmp", reduced<2>, extreme},
        {"011 01110 ?01 10000 111110 nnnnn ddddd", "fmaxv fminv", reduced<4>, extreme},
        {"011 01110 ?01 10000 110010 nnnnn ddddd", "fmaxnmv fminnmv", reduced<4>, extreme},

        {"0q0 01110 1t1 00000 111110 nnnnn ddddd", "fabs", packed<1>, without_sign},
        {"0q1 01110 1t1 00000 111110 nnnnn ddddd", "fneg", packed<1>, with_other_sign},
        {"0q1 01110 1t1 00001 111110 nnnnn ddddd", "fsqrt", packed<1>, root},
        {"0q? x1110 1t1 00000 11??10 nnnnn ddddd", "fcmgt fcmeq fcmlt - fcmge fcmle - -", packed<1>,
         condition},
        {"0q? 01110 ?t1 00001 100?10 nnnnn ddddd",
         "frintn frintm frintp frintz frinta frintx - frinti", packed<1>, whole},
        {"0q? x1110 0t1 00001 110110 nnnnn ddddd", "scvtf ucvtf", packed<1>, from_integer},
        {"0q? x1110 ?t1 00001 101?10 nnnnn ddddd",
         "fcvtns fcvtms fcvtps fcvtzs fcvtnu fcvtmu fcvtpu fcvtzu", packed<1>, to_integer},
        {"0q? x1110 0t1 00001 110010 nnnnn ddddd", "fcvtas fcvtau", packed<1>, to_integer},
        {"0q? x11110 tiiiiii 111001 nnnnn ddddd", "scvtf ucvtf", fixed_point, from_integer},
        {"0q? x11110 tiiiiii 111111 nnnnn ddddd", "fcvtzs fcvtzu", fixed_point, to_integer},
        {"020 01110 0t1 00001 011110 nnnnn ddddd", "fcvtl", to_higher_precision, resized},
        {"020 01110 0t1 00001 011010 nnnnn ddddd", "fcvtn", to_lower_precision, resized},
        {"021 01110 011 00001 011010 nnnnn ddddd", "fcvtxn", to_lower_precision, to_odd},
        {"011 11110 011 00001 011010 nnnnn ddddd", "fcvtxn", to_lower_precision, to_odd},

        {"0q? x1110 1t1 00001 110110 nnnnn ddddd", "frecpe frsqrte", packed<1>, not_computed},
        {"010 11110 1t1 00001 111110 nnnnn ddddd", "frecpx", packed<1>, not_computed},
        {"0q? 01110 101 00001 110010 nnnnn ddddd", "urecpe ursqrte", packed<1>, not_computed},
    };
}

} // namespace aarch64
