/* The key in wrapper_numbers, as RsaKey.numbers in keys.py writes it. */
#ifndef CTEXP_RSA_KEY_H
#define CTEXP_RSA_KEY_H

#include "wrapper.h"

enum { KEY_P, KEY_Q, KEY_DP, KEY_DQ, KEY_Q_INVERSE, KEY_N, KEY_E, KEY_D, KEY_NUMBERS };

#endif
