#include "wrapper.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

const ctexp_impl *wrapper_inner;
const wrapper_number *wrapper_numbers;

__attribute__((constructor)) static void load(void) {
    const char *inner = getenv("CTEXP_WRAPPED"), *numbers = getenv("CTEXP_NUMBERS");
    int file = numbers != NULL ? open(numbers, O_RDONLY) : -1;
    void *library = dlopen(inner, RTLD_NOW);
    if (file < 0 || library == NULL) {
        abort();
    }
    wrapper_inner = dlsym(library, "ctexp_implementation");
    wrapper_numbers = mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    (void)close(file);
}
