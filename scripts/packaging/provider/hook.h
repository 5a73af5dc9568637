/* Makes an RSA object of OpenSSL sign through signer.h. */
#ifndef CTEXP_PROVIDER_HOOK_H
#define CTEXP_PROVIDER_HOOK_H

#include "host.h"

/* Call this after host_bind, and before the first hook_key. It is not thread-safe. */
bool hook_set_up(void);

/* Makes `rsa` sign through signer.h, or leaves it to OpenSSL if the key is not supported.
 * `parameters` hold the key's numbers. `rsa` must not have been used yet. */
void hook_key(RSA *rsa, const OSSL_PARAM parameters[]);

#endif
