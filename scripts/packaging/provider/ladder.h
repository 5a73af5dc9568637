/* A slow and simple exponentiation. After a wrong signature, it shows whether the key is at
 * fault. */
#ifndef CTEXP_PROVIDER_LADDER_H
#define CTEXP_PROVIDER_LADDER_H

#include "ctexp.h"

/* Only lengths affect timing and addresses. It erases nothing. */
extern const ctexp_impl ladder;

#endif
