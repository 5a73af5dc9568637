/* Makes run-time dispatch take its native path. Valgrind's CPUID describes a fixed Intel processor
 * without ADX, although it can run those instructions. */
#include "../machine.h"

#include "libvex_guest_amd64.h"
#include "pub_tool_libcbase.h"
#include "pub_tool_machine.h"

#include <cpuid.h>

/* This is false until the driver starts. At start-up the C library asks for the sizes of the caches
 * in the vendor's own way, and Valgrind answers only Intel's. */
Bool cpuid_shows_host;

static void amend(VexGuestAMD64State *guest, ULong leaf, ULong subleaf) {
    UInt eax, ebx, ecx, edx;
    if (!__get_cpuid_count((UInt)leaf, 0, &eax, &ebx, &ecx, &edx)) {
        return;
    }
    if ((UInt)leaf == 7 && (UInt)subleaf == 0) {
        guest->guest_RBX |= ebx & bit_ADX;
    } else if ((UInt)leaf == 1 && cpuid_shows_host) {
        guest->guest_RAX = eax; /* family and model */
    } else if ((UInt)leaf == 0 && cpuid_shows_host) {
        guest->guest_RBX = ebx; /* vendor */
        guest->guest_RCX = ecx;
        guest->guest_RDX = edx;
    }
}

static IRExpr *saved_register(IRSB *out, Int offset) {
    IRTemp temporary = newIRTemp(out->tyenv, Ity_I64);
    addStmtToIRSB(out, IRStmt_WrTmp(temporary, IRExpr_Get(offset, Ity_I64)));
    return IRExpr_RdTmp(temporary);
}

IRStmt *cpuid_amendment(IRSB *out, const IRDirty *call) {
    if (VG_(strstr)(call->cee->name, "dirtyhelper_CPUID") == NULL) {
        return NULL;
    }
    IRExpr *leaf = saved_register(out, offsetof(VexGuestAMD64State, guest_RAX));
    IRExpr *subleaf = saved_register(out, offsetof(VexGuestAMD64State, guest_RCX));
    IRDirty *after = unsafeIRDirty_0_N(0, "amend", VG_(fnptr_to_fnentry)((void *)amend),
                                       mkIRExprVec_3(IRExpr_GSPTR(), leaf, subleaf));
    VG_(memset)(after->fxState, 0, sizeof after->fxState);
    after->nFxState = 1;
    after->fxState[0].fx = Ifx_Modify;
    after->fxState[0].offset = offsetof(VexGuestAMD64State, guest_RAX);
    after->fxState[0].size = 4 * sizeof(ULong); /* RAX, RCX, RDX and RBX */
    return IRStmt_Dirty(after);
}
