/* Logs the calls that start a process without running the handlers of pthread_atfork. */
#include "guest.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LOGGED(type, name, parameters, ...)                                                        \
    type name parameters {                                                                         \
        guest_log_fork();                                                                          \
        return ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))(__VA_ARGS__);                        \
    }

#define SPAWN_PARAMETERS                                                                           \
    (pid_t * pid, const char *file, const posix_spawn_file_actions_t *actions,                     \
     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
LOGGED(int, posix_spawn, SPAWN_PARAMETERS, pid, file, actions, attributes, argv, envp)
LOGGED(int, posix_spawnp, SPAWN_PARAMETERS, pid, file, actions, attributes, argv, envp)
LOGGED(FILE *, popen, (const char *command, const char *mode), command, mode)
LOGGED(int, system, (const char *command), command)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Valgrind turns vfork into fork anyway, and fork runs the handlers. */
pid_t vfork(void) {
    return fork();
}
