/* What hooked.c adds to an implementation's shared object, for observe.c to find. */
#ifndef CTEXP_OPS_HOOKED_H
#define CTEXP_OPS_HOOKED_H

#include "ctexp.h"

typedef void ops_observer(int letter, ctexp_limb *output, size_t limbs, const void *site);

typedef struct {
    ops_observer *observer; /* called after every operation, unless it is NULL */
    ctexp_impl control;
} ops_interface;

__attribute__((visibility("default"))) extern ops_interface ctexp_ops;

#endif
