#include "aarch64/elements.h"

namespace aarch64 {

Source run_of(unsigned slot, unsigned size, unsigned first, unsigned step) {
    Source source{size, {}};
    for (unsigned i = 0; i < source.starts.size(); i++) {
        source.starts[i] = u16(8 * slot + (first + i * step) * size);
    }
    return source;
}

Source alternate(const Decoded &it, unsigned first) {
    Source source = run_of(slot_in(it, N), it.size, first, 2);
    Source later = run_of(slot_in(it, M), it.size, first, 2);
    for (unsigned i = it.count / 2; i < it.count; i++) {
        source.starts[i] = later.starts[i - it.count / 2];
    }
    return source;
}

bool take_result(Decoded &it, unsigned size) {
    it.result = slot_in(it, D);
    it.size = size;
    it.count = it.has(28) ? 1 : (it.has(30) ? 16 : 8) / size;
    return it.has(30) || it.count > 1;
}

void take_half_result(Decoded &it, unsigned size) {
    if (it.has(28)) {
        take_result(it, size);
        return;
    }
    it.result = slot_in(it, D) + it.bits(30, 30);
    it.result_lanes = LANES - it.bits(30, 30);
    it.size = size;
    it.count = 8 / size;
}

void take_widened(Decoded &it, unsigned size) {
    unsigned half = it.has(28) ? 0 : it.bits(30, 30);
    take_result(it, 2 * size);
    it.count = it.has(28) ? 1 : 8 / size;
    it.sources[0] = run_of(slot_in(it, N) + half, size);
    it.sources[1] = run_of(slot_in(it, M) + half, size);
}

void take_sources(Decoded &it, unsigned count) {
    const Field fields[] = {N, M, D};
    for (unsigned i = 0; i < count; i++) {
        it.sources[i] = run_of(slot_in(it, fields[i]), it.size);
    }
}

Word element_of(const Decoded &it, Machine &machine, const Source &source, unsigned index) {
    if (source.size == 0) {
        return constant(it.immediate);
    }
    unsigned start = source.starts[index], width = 8 * source.size;
    Word lane = machine.get(start / 8);
    if (width == 64) {
        return it.takes_pointers ? lane : machine.placement.number(lane);
    }
    Word part = field(machine.placement.number(lane), start % 8 * 8, width);
    return it.is_signed ? sign_extend(part, width) : part;
}

Vector compute_elements(const Decoded &it, Machine &machine, Word &raised) {
    Vector result;
    for (unsigned i = 0; i < it.count; i++) {
        auto from = [&](unsigned source) { return element_of(it, machine, it.sources[source], i); };
        result.set(i, it.size, it.operation({from(0), from(1), from(2), it, machine, raised}));
    }
    return result;
}

void elementwise(const Decoded &it, Machine &machine) {
    Word raised;
    write_result(it, machine, compute_elements(it, machine, raised));
    raise_exceptions(machine, raised);
}

void reduce(const Decoded &it, Machine &machine) {
    Word raised, left[16];
    for (unsigned i = 0; i < it.count; i++) {
        left[i] = element_of(it, machine, it.sources[0], i);
    }
    for (unsigned count = it.count / 2; count > 0; count /= 2) {
        for (unsigned i = 0; i < count; i++) {
            left[i] = it.operation({left[2 * i], left[2 * i + 1], {}, it, machine, raised});
        }
    }
    write_result(it, machine, {{truncate(left[0], 8 * it.size)}});
    raise_exceptions(machine, raised);
}

/* The bits are a sign, three of exponent and four of fraction. The first exponent bit is repeated
 * to fill the wider field. */
u64 expanded_float(unsigned bits, unsigned size) {
    unsigned top = 8 * size - 1, fraction = size == 8 ? 52 : 23;
    u64 exponent = (u64{1} << (top - 1)) - ((bits & 0x40) != 0 ? u64{4} << fraction : 0);
    return u64{bits >> 7} << top | exponent | u64{bits & 0x3F} << (fraction - 4);
}

} // namespace aarch64
