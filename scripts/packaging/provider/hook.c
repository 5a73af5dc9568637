#include "hook.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "ctexp.h"
#include "signer.h"

/* The ex_data slot that OpenSSL reserves for the application. It is free here, because no
 * application sees the RSA objects inside a provider. */
#define OWN_DATA 0

typedef struct {
    signer *signer; /* or NULL */
    atomic_bool is_bad;
} hooked_key;

static RSA_METHOD *method;

static int sign_in_openssl(int size, const unsigned char *from, unsigned char *to, RSA *rsa,
                           int padding) {
    return host.RSA_meth_get_priv_enc(host.RSA_PKCS1_OpenSSL())(size, from, to, rsa, padding);
}

/* Replaces RSA_private_encrypt. PSS arrives as RSA_NO_PADDING, since the caller has padded it. */
static int sign(int size, const unsigned char *from, unsigned char *to, RSA *rsa, int padding) {
    hooked_key *key = host.RSA_get_ex_data(rsa, OWN_DATA);
    const int key_size = host.RSA_size(rsa);
    const bool is_padded = padding == RSA_NO_PADDING && size == key_size;
    /* An asynchronous job has a stack of only 32 KiB. */
    if (key->signer == NULL || key->is_bad || host.ASYNC_get_current_job() != NULL ||
        !(is_padded || padding == RSA_PKCS1_PADDING)) {
        return sign_in_openssl(size, from, to, rsa, padding);
    }
    unsigned char block[CTEXP_MAX_BITS / 8];
    if (!is_padded && host.RSA_padding_add_PKCS1_type_1(block, key_size, from, size) <= 0) {
        return -1;
    }
    signer_outcome outcome = signer_sign(key->signer, to, is_padded ? from : block);
    if (outcome == SIGNER_SIGNED) {
        return key_size;
    }
    if (outcome == SIGNER_FAULT) {
        host.ERR_new();
        host.ERR_set_error(ERR_LIB_RSA, ERR_R_INTERNAL_ERROR,
                           "ctexp withheld a wrong signature: the implementation or the hardware "
                           "is faulty");
        return -1;
    }
    if (outcome == SIGNER_BAD_KEY) { /* OpenSSL still signs with it, by falling back on d. */
        key->is_bad = true;
    }
    return sign_in_openssl(size, from, to, rsa, padding);
}

static int finish(RSA *rsa) {
    hooked_key *key = host.RSA_get_ex_data(rsa, OWN_DATA);
    signer_free(key->signer);
    free(key);
    return host.RSA_meth_get_finish(host.RSA_PKCS1_OpenSSL())(rsa);
}

bool hook_set_up(void) {
    if (method == NULL && (method = host.RSA_meth_dup(host.RSA_PKCS1_OpenSSL())) != NULL) {
        host.RSA_meth_set_priv_enc(method, sign);
        host.RSA_meth_set_finish(method, finish);
    }
    return method != NULL;
}

/* Returns a signer for the key, or NULL if the key is not supported. It reads the parameters, which
 * are in the host's byte order, because OpenSSL's BIGNUMs branch on their lengths. */
static signer *signer_from(const OSSL_PARAM parameters[]) {
    static const char *const names[RSA_NUMBERS] = {
        [RSA_N] = OSSL_PKEY_PARAM_RSA_N,
        [RSA_E] = OSSL_PKEY_PARAM_RSA_E,
        [RSA_P] = OSSL_PKEY_PARAM_RSA_FACTOR1,
        [RSA_Q] = OSSL_PKEY_PARAM_RSA_FACTOR2,
        [RSA_DP] = OSSL_PKEY_PARAM_RSA_EXPONENT1,
        [RSA_DQ] = OSSL_PKEY_PARAM_RSA_EXPONENT2,
        [RSA_Q_INVERSE] = OSSL_PKEY_PARAM_RSA_COEFFICIENT1,
    };
    if (host.OSSL_PARAM_locate_const(parameters, OSSL_PKEY_PARAM_RSA_D) == NULL ||
        host.OSSL_PARAM_locate_const(parameters, OSSL_PKEY_PARAM_RSA_FACTOR3) != NULL) {
        return NULL;
    }
    signer_number numbers[RSA_NUMBERS];
    for (size_t i = 0; i < RSA_NUMBERS; i++) {
        const OSSL_PARAM *found = host.OSSL_PARAM_locate_const(parameters, names[i]);
        if (found == NULL || found->data_type != OSSL_PARAM_UNSIGNED_INTEGER) {
            return NULL;
        }
        numbers[i] = (signer_number){found->data, found->data_size};
    }
    return signer_new(numbers);
}

void hook_key(RSA *rsa, const OSSL_PARAM parameters[]) {
    if (host.RSA_get_method(rsa) == method) { /* Another key was imported over the first. */
        hooked_key *key = host.RSA_get_ex_data(rsa, OWN_DATA);
        signer_free(key->signer);
        key->signer = NULL;
    }
    if (host.RSA_get_method(rsa) != host.RSA_PKCS1_OpenSSL()) {
        return;
    }
    signer *own = signer_from(parameters);
    hooked_key *key = own != NULL ? calloc(1, sizeof *key) : NULL;
    if (key == NULL || !host.RSA_set_ex_data(rsa, OWN_DATA, key)) {
        signer_free(own);
        free(key);
        return;
    }
    key->signer = own;
    host.RSA_set_method(rsa, method);
}
