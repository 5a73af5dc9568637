/* Calls a Go implementation without its runtime, as if it were C. */
#ifndef CTEXP_GUEST_GO_H
#define CTEXP_GUEST_GO_H

#include "driver.h"

#include <stdbool.h>

bool guest_is_go(void);

/* Stops Go's runtime for good, and returns an implementation that calls the glue's Go functions on
 * the caller's stack. If the code turns out to need the scheduler, `give_up` is called. */
const ctexp_impl *go_take_over(const ctexp_impl *impl, const char *library, void (*give_up)(int));

#endif
