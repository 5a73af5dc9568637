/* The functions of the libcrypto that loaded the provider.
 *
 * They are looked up and not linked, so that one file serves libcrypto.so.3 and libcrypto.so.4, and
 * never brings a second copy of OpenSSL into a process. */
#ifndef CTEXP_PROVIDER_HOST_H
#define CTEXP_PROVIDER_HOST_H

#define OPENSSL_SUPPRESS_DEPRECATED /* RSA_METHOD, which OpenSSL 4 still has */

#include <openssl/async.h>
#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/params.h>
#include <openssl/provider.h>
#include <openssl/rsa.h>
#include <stdbool.h>

#define HOST_FUNCTIONS(X)                                                                          \
    X(ASYNC_get_current_job)                                                                       \
    X(ERR_new)                                                                                     \
    X(ERR_set_error)                                                                               \
    X(OPENSSL_version_major)                                                                       \
    X(OSSL_LIB_CTX_free)                                                                           \
    X(OSSL_LIB_CTX_new_child)                                                                      \
    X(OSSL_PARAM_locate)                                                                           \
    X(OSSL_PARAM_locate_const)                                                                     \
    X(OSSL_PARAM_set_int)                                                                          \
    X(OSSL_PARAM_set_utf8_ptr)                                                                     \
    X(OSSL_PROVIDER_get0_provider_ctx)                                                             \
    X(OSSL_PROVIDER_load)                                                                          \
    X(OSSL_PROVIDER_query_operation)                                                               \
    X(OSSL_PROVIDER_unload)                                                                        \
    X(RSA_PKCS1_OpenSSL)                                                                           \
    X(RSA_free)                                                                                    \
    X(RSA_get_ex_data)                                                                             \
    X(RSA_get_method)                                                                              \
    X(RSA_meth_dup)                                                                                \
    X(RSA_meth_get_finish)                                                                         \
    X(RSA_meth_get_priv_enc)                                                                       \
    X(RSA_meth_set_finish)                                                                         \
    X(RSA_meth_set_priv_enc)                                                                       \
    X(RSA_padding_add_PKCS1_type_1)                                                                \
    X(RSA_set_ex_data)                                                                             \
    X(RSA_set_method)                                                                              \
    X(RSA_size)

typedef struct {
#define HOST_MEMBER(name) __typeof__(name) *(name);
    HOST_FUNCTIONS(HOST_MEMBER)
} host_functions;

extern host_functions host;

/* Fills `host` from the file that holds the core's functions. Returns false if that file is not
 * OpenSSL 3 or 4, does not export them all, or differs from the file of an earlier call. It is not
 * thread-safe. */
bool host_bind(const OSSL_DISPATCH *core);

#endif
