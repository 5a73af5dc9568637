#include "host.h"

#include <dlfcn.h>
#include <link.h>

host_functions host;

static const struct link_map *file_of(const void *function) {
    Dl_info info;
    struct link_map *file = NULL;
    return dladdr1(function, &info, (void **)&file, RTLD_DL_LINKMAP) != 0 ? file : NULL;
}

bool host_bind(const OSSL_DISPATCH *core) {
    static const struct link_map *bound;
    const struct link_map *file = file_of((const void *)core->function);
    if (bound != NULL || file == NULL) {
        return bound != NULL && file == bound;
    }
    /* The main program has an empty name. The handle is never closed, since `host` points into the
     * library. */
    void *library = dlopen(file->l_name[0] != '\0' ? file->l_name : NULL, RTLD_LAZY | RTLD_NOLOAD);
    bool has_all = library != NULL;
#define LOOK_UP(name)                                                                              \
    has_all = has_all && (host.name = (__typeof__(host.name))dlsym(library, #name)) != NULL;
    HOST_FUNCTIONS(LOOK_UP)
    /* A program with a hidden, static libcrypto may also have loaded a shared one. So check that
     * the functions come from the file that loaded the provider. */
    if (!has_all || file_of((const void *)host.RSA_set_method) != file ||
        host.OPENSSL_version_major() > 4) {
        return false;
    }
    bound = file;
    return true;
}
