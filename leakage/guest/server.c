/* A fork server, which lets Valgrind start once for many cells. leakage/guest/server.py sends it
 * its orders.
 *
 * Each cell gets a fork of a process that has never loaded an implementation. The fork inherits
 * Valgrind's translations of the loader and the C library. */
#include "server.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNEL, OUTPUT, DESCRIPTORS };

/* An order is four strings, each ending in a zero byte: the folder, the log, the library and the
 * bits. */
static char order[1 << 14];

static void require(int done) {
    if (!done) {
        perror("ctexp's fork server");
        _exit(EXIT_FAILURE);
    }
}

static void receive_order(int server, int descriptors[DESCRIPTORS]) {
    _Alignas(struct cmsghdr) char rights[CMSG_SPACE(DESCRIPTORS * sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){order, sizeof order - 1},
                             .msg_iovlen = 1,
                             .msg_control = rights,
                             .msg_controllen = sizeof rights};
    const ssize_t size = recvmsg(server, &message, 0);
    if (size == 0) {
        _exit(EXIT_SUCCESS);
    }
    require(size > 0 && !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)));
    memcpy(descriptors, CMSG_DATA((struct cmsghdr *)rights), DESCRIPTORS * sizeof(int));
}

static void tell(int server, int number) {
    require(write(server, &number, sizeof number) == sizeof number);
}

static char *after(char *text) {
    return text + strlen(text) + 1;
}

void serve_forks(int server, char **argv, const char **log_path) {
    static char channel[16];
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* This makes Valgrind translate the rest of the loader before the first fork. */
    (void)dlsym(dlopen(LIBM_SO, RTLD_NOW), "fma");
    for (;;) {
        int descriptors[DESCRIPTORS], status = 0;
        receive_order(server, descriptors);
        (void)snprintf(channel, sizeof channel, "%d", descriptors[CHANNEL]);
        const pid_t child = fork();
        if (child == 0) {
            require(setsid() > 0 && chdir(order) == 0);
            require(dup2(descriptors[OUTPUT], STDOUT_FILENO) >= 0);
            require(dup2(descriptors[OUTPUT], STDERR_FILENO) >= 0);
            tell(server, getpid());
            (void)close(server), (void)close(descriptors[OUTPUT]);
            *log_path = after(order);
            argv[1] = channel;
            argv[2] = after(after(order));
            argv[3] = after(argv[2]);
            return;
        }
        (void)close(descriptors[CHANNEL]), (void)close(descriptors[OUTPUT]);
        require(child > 0 && waitpid(child, &status, 0) == child);
        tell(server, status);
    }
}
