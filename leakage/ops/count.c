/* Runs under callgrind, which counts instructions only while counted_modexp is on the stack. */
#include "driver.h"

int counted_modexp(const subject *s, const operands *o);

__attribute__((noinline)) int counted_modexp(const subject *s, const operands *o) {
    /* Volatile, so that the call does not become a jump out of this function. */
    volatile int status =
        s->impl->modexp(o->context, o->result, o->base, o->exponent, o->exponent_bits);
    return status;
}

int main(int argc, char **argv) {
    const subject s = driver_start(argc, argv);
    operands o = operands_allocate(&s);
    operands_read(&s, &o);
    driver_require_success(s.impl->prepare(o.context, o.modulus, s.bits), "prepare");
    driver_require_success(counted_modexp(&s, &o), "modexp");
    driver_reply(o.result, subject_bytes(&s, s.bits));
    return 0;
}
