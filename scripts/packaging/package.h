/* What a library from `ctexp package` adds to the interface of ctexp.h.
 *
 * It picks one of its builds by the CPU when it is loaded. If none fits, context_size is 0 for
 * every size. `release` is never NULL, and `kernels` always is. A context is for one thread at a
 * time, and must not be moved or copied.
 */
#ifndef CTEXP_PACKAGE_H
#define CTEXP_PACKAGE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the target of the build that runs, such as "x86-64-adx", or NULL if none fits. */
__attribute__((visibility("default"))) const char *ctexp_package_target(void);

/* Returns the implementation's name, with a warning if it was packed without a proof. */
__attribute__((visibility("default"))) const char *ctexp_package_description(void);

#ifdef __cplusplus
}
#endif

#endif
