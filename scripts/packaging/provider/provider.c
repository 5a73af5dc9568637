/* The provider `ctexp`. It offers the default provider's own RSA keys and signatures under its
 * name, and changes one thing: a private key that it imports or generates is hooked (hook.h).
 *
 * So parameters, digests, paddings and restrictions behave as they do in that version of OpenSSL.
 * This rests on the default provider's key being an RSA object, as it is from 3.0 to 4. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "hook.h"

#define MOST_ALGORITHMS 64
#define KEY_TYPES 2 /* RSA and RSA-PSS */

/* Functions that OpenSSL 3.0's headers lack. */
#define KEYMGMT_NEW_EX 17
#define LAST_KNOWN_KEYMGMT_FUNCTION 46

/* One for each library context that has loaded the provider. */
typedef struct instance {
    struct instance *next;
    OSSL_LIB_CTX *child;  /* gives access to the digests of the program's other providers */
    OSSL_PROVIDER *inner; /* the default provider */
} instance;

/* The lock is held only to load and unload. Apart from `instances`, what it guards is written
 * once. */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static instance *instances;
static OSSL_ALGORITHM key_managers[KEY_TYPES + 1], signatures[MOST_ALGORITHMS + 1];
static OSSL_DISPATCH key_functions[KEY_TYPES][LAST_KNOWN_KEYMGMT_FUNCTION + 1];

/* The default provider's functions, which both key types share. */
static OSSL_FUNC_keymgmt_import_fn *inner_import;
static OSSL_FUNC_keymgmt_export_fn *inner_export;
static OSSL_FUNC_keymgmt_gen_fn *inner_generate;
static OSSL_FUNC_keymgmt_dup_fn *inner_duplicate;

static int import(void *key, int selection, const OSSL_PARAM parameters[]) {
    if (!inner_import(key, selection, parameters)) {
        return 0;
    }
    if (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) {
        hook_key(key, selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY ? parameters : NULL);
    }
    return 1;
}

static int hook_exported(const OSSL_PARAM parameters[], void *key) {
    hook_key(key, parameters);
    return 1;
}

/* Generates a key and returns a hooked copy, since OpenSSL may have used the original in a test. */
static void *generate(void *generation, OSSL_CALLBACK *progress, void *argument) {
    RSA *generated = inner_generate(generation, progress, argument);
    RSA *copy = generated != NULL ? inner_duplicate(generated, OSSL_KEYMGMT_SELECT_ALL) : NULL;
    if (copy == NULL) {
        return generated;
    }
    inner_export(generated, OSSL_KEYMGMT_SELECT_KEYPAIR, hook_exported, copy);
    host.RSA_free(generated);
    return copy;
}

/* Copies the default provider's table of key functions, with our import and generate in it.
 *
 * `dup` is left out because it refuses a hooked key, and OpenSSL then copies by export and import.
 * Also left out are the other functions that make a key, and any that later versions add. */
static void copy_key_functions(OSSL_DISPATCH *to, const OSSL_DISPATCH *from) {
    for (; from->function_id != 0; from++) {
        OSSL_DISPATCH own = *from;
        switch (from->function_id) {
        case OSSL_FUNC_KEYMGMT_IMPORT:
            inner_import = OSSL_FUNC_keymgmt_import(from);
            own.function = (void (*)(void))import;
            break;
        case OSSL_FUNC_KEYMGMT_GEN:
            inner_generate = OSSL_FUNC_keymgmt_gen(from);
            own.function = (void (*)(void))generate;
            break;
        case OSSL_FUNC_KEYMGMT_EXPORT:
            inner_export = OSSL_FUNC_keymgmt_export(from);
            break;
        case OSSL_FUNC_KEYMGMT_DUP:
            inner_duplicate = OSSL_FUNC_keymgmt_dup(from);
            continue;
        case OSSL_FUNC_KEYMGMT_LOAD:
        case KEYMGMT_NEW_EX:
            continue;
        default:
            break;
        }
        if (own.function_id <= LAST_KNOWN_KEYMGMT_FUNCTION) {
            *to++ = own;
        }
    }
}

static void copy_rsa_algorithms(OSSL_ALGORITHM *to, size_t most, const OSSL_PROVIDER *inner,
                                int operation) {
    int no_cache;
    const OSSL_ALGORITHM *from = host.OSSL_PROVIDER_query_operation(inner, operation, &no_cache);
    for (size_t count = 0; from->algorithm_names != NULL && count < most; from++) {
        if (strncmp(from->algorithm_names, "RSA", strlen("RSA")) == 0) {
            to[count] = *from;
            to[count++].property_definition = "provider=ctexp";
        }
    }
}

static void add_instance(instance *added) {
    pthread_mutex_lock(&loading);
    if (signatures[0].algorithm_names == NULL) {
        copy_rsa_algorithms(signatures, MOST_ALGORITHMS, added->inner, OSSL_OP_SIGNATURE);
        copy_rsa_algorithms(key_managers, KEY_TYPES, added->inner, OSSL_OP_KEYMGMT);
        for (size_t i = 0; key_managers[i].algorithm_names != NULL; i++) {
            copy_key_functions(key_functions[i], key_managers[i].implementation);
            key_managers[i].implementation = key_functions[i];
        }
    }
    added->next = instances;
    instances = added;
    pthread_mutex_unlock(&loading);
}

static void teardown(void *context) {
    pthread_mutex_lock(&loading);
    instance **link = &instances;
    while (host.OSSL_PROVIDER_get0_provider_ctx((*link)->inner) != context) {
        link = &(*link)->next;
    }
    instance *removed = *link;
    *link = removed->next;
    pthread_mutex_unlock(&loading);
    host.OSSL_PROVIDER_unload(removed->inner);
    host.OSSL_LIB_CTX_free(removed->child);
    free(removed);
}

static const OSSL_ALGORITHM *query_operation(void *context, int operation, int *no_cache) {
    (void)context;
    *no_cache = 0;
    if (operation == OSSL_OP_KEYMGMT) {
        return key_managers;
    }
    return operation == OSSL_OP_SIGNATURE ? signatures : NULL;
}

static const OSSL_PARAM *gettable_parameters(void *context) {
    static const OSSL_PARAM gettable[] = {
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_NAME, NULL, 0),
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_VERSION, NULL, 0),
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, NULL, 0),
        OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, NULL),
        OSSL_PARAM_END,
    };
    (void)context;
    return gettable;
}

static bool set_text(OSSL_PARAM parameters[], const char *name, const char *text) {
    OSSL_PARAM *asked = host.OSSL_PARAM_locate(parameters, name);
    return asked == NULL || host.OSSL_PARAM_set_utf8_ptr(asked, text);
}

/* The build defines these. */
extern const char provider_name[], provider_version[], provider_build[];

static int get_parameters(void *context, OSSL_PARAM parameters[]) {
    (void)context;
    OSSL_PARAM *status = host.OSSL_PARAM_locate(parameters, OSSL_PROV_PARAM_STATUS);
    return set_text(parameters, OSSL_PROV_PARAM_NAME, provider_name) &&
           set_text(parameters, OSSL_PROV_PARAM_VERSION, provider_version) &&
           set_text(parameters, OSSL_PROV_PARAM_BUILDINFO, provider_build) &&
           (status == NULL || host.OSSL_PARAM_set_int(status, 1));
}

/* The provider's context is that of the default provider, because we offer that provider's
 * functions and they receive it. In an OpenSSL that we cannot use, the provider loads and offers
 * nothing, since a failure would keep later providers from being loaded. */
__attribute__((visibility("default"))) int OSSL_provider_init(const OSSL_CORE_HANDLE *handle,
                                                              const OSSL_DISPATCH *core,
                                                              const OSSL_DISPATCH **offered,
                                                              void **context) {
    static const OSSL_DISPATCH nothing[] = {{0, NULL}};
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_PROVIDER_TEARDOWN, (void (*)(void))teardown},
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))query_operation},
        {OSSL_FUNC_PROVIDER_GETTABLE_PARAMS, (void (*)(void))gettable_parameters},
        {OSSL_FUNC_PROVIDER_GET_PARAMS, (void (*)(void))get_parameters},
        {0, NULL},
    };
    pthread_mutex_lock(&loading);
    const bool is_usable = host_bind(core) && hook_set_up();
    pthread_mutex_unlock(&loading);
    *offered = is_usable ? functions : nothing;
    if (!is_usable) {
        return 1;
    }

    instance *own = calloc(1, sizeof *own);
    if (own == NULL) {
        return 0;
    }
    own->child = host.OSSL_LIB_CTX_new_child(handle, core);
    own->inner = own->child != NULL ? host.OSSL_PROVIDER_load(own->child, "default") : NULL;
    if (own->inner == NULL) {
        host.OSSL_LIB_CTX_free(own->child);
        free(own);
        return 0;
    }
    add_instance(own);
    *context = host.OSSL_PROVIDER_get0_provider_ctx(own->inner);
    return 1;
}
