/* On AArch64 there is nothing to amend: Valgrind runs no instruction that reports the CPU's
 * features. Code learns them from AT_HWCAP, which Valgrind cuts down to what it can run. */
#include "../machine.h"

Bool cpuid_shows_host;

IRStmt *cpuid_amendment(IRSB *out, const IRDirty *call) {
    (void)out, (void)call;
    return NULL;
}
