#ifndef CTEXP_GUEST_SERVER_H
#define CTEXP_GUEST_SERVER_H

/* Forks once for each order on the socket `server`, and waits for each fork to end. It returns only
 * in a fork. `argv` then holds the three arguments of driver_start, and `log_path` the path of the
 * fork's log. */
void serve_forks(int server, char **argv, const char **log_path);

#endif
