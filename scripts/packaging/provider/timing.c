/* timing MODULE_FOLDER BITS: prints how long a signature takes, in nanoseconds. The four numbers
 * are OpenSSL's and the provider's time with a key in steady use, and then both with a key that is
 * used once. Each is the least of many turns, so that other work on the machine matters little. */
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <openssl/rsa.h>
#include <stdlib.h>
#include <time.h>

#define TURNS 20
#define CYCLE 32 /* Both draw a new blinding factor once in so many signatures. */

static void require(int succeeded) {
    if (!succeeded) {
        ERR_print_errors_fp(stderr);
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static EVP_PKEY_CTX *start_signing(EVP_PKEY *key, const char *properties) {
    EVP_PKEY_CTX *signing = EVP_PKEY_CTX_new_from_pkey(NULL, key, properties);
    require(signing != NULL && EVP_PKEY_sign_init(signing) > 0);
    return signing;
}

static void sign(EVP_PKEY_CTX *signing) {
    unsigned char signature[OPENSSL_RSA_MAX_MODULUS_BITS / 8], digest[32] = {1};
    size_t size = sizeof signature;
    require(EVP_PKEY_sign(signing, signature, &size, digest, sizeof digest) > 0);
}

static void keep_least(double *least, double start) {
    const double time = now() - start;
    *least = *least == 0 || time < *least ? time : *least;
}

static void time_steady(EVP_PKEY *key, const char *properties, double least[CYCLE]) {
    EVP_PKEY_CTX *signing = start_signing(key, properties);
    for (int i = 0; i < CYCLE; i++) {
        const double start = now();
        sign(signing);
        keep_least(&least[i], start);
    }
    EVP_PKEY_CTX_free(signing);
}

/* The key starts as the default provider's, as one from a file does. Freeing it is timed too. */
static void time_once(EVP_PKEY *key, const char *properties, double *least) {
    EVP_PKEY *copy = EVP_PKEY_dup(key);
    const double start = now();
    EVP_PKEY_CTX *signing = start_signing(copy, properties);
    sign(signing);
    EVP_PKEY_CTX_free(signing);
    EVP_PKEY_free(copy);
    keep_least(least, start);
}

static double mean(const double times[CYCLE]) {
    double sum = 0;
    for (int i = 0; i < CYCLE; i++) {
        sum += times[i];
    }
    return sum / CYCLE;
}

int main(int argc, char **argv) {
    static const char *const properties[] = {"provider=default", "provider=ctexp"};
    require(argc == 3 && OSSL_PROVIDER_set_default_search_path(NULL, argv[1]) &&
            OSSL_PROVIDER_load(NULL, "default") && OSSL_PROVIDER_load(NULL, "ctexp"));
    const size_t bits = strtoul(argv[2], NULL, 10);
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, properties[0], "RSA", bits);
    require(key != NULL);
    double steady[2][CYCLE] = {0}, once[2] = {0};
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        time_steady(key, properties[turn % 2], steady[turn % 2]);
        time_once(key, properties[turn % 2], &once[turn % 2]);
    }
    printf("%.0f %.0f %.0f %.0f\n", mean(steady[0]), mean(steady[1]), once[0], once[1]);
    EVP_PKEY_free(key);
    return 0;
}
