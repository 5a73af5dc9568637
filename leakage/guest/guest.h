/* The code that all drivers under Valgrind share. leakage/guest/log.py reads what it logs. */
#ifndef CTEXP_GUEST_H
#define CTEXP_GUEST_H

#include "driver.h"

/* Does what driver_start does. It also removes the client requests from the implementation and its
 * libraries before any of their code runs, and logs any instruction that Valgrind lacks. */
subject guest_start(int argc, char **argv);

/* Logs each request that was made, and ignored, since the last call. */
void guest_log_requests(void);

/* Logs that another process is about to start. */
void guest_log_fork(void);

#endif
