#include "gpu/direct/status.h"

/* From 1 on, as in the driver's nvstatuscodes.h. */
/* clang-format off */
static const char *const names[] = {
    "BROKEN_FB", "BUFFER_TOO_SMALL", "BUSY_RETRY", "CALLBACK_NOT_SCHEDULED", "CARD_NOT_PRESENT",
    "CYCLE_DETECTED", "DMA_IN_USE", "DMA_MEM_NOT_LOCKED", "DMA_MEM_NOT_UNLOCKED", "DUAL_LINK_INUSE",
    "ECC_ERROR", "FIFO_BAD_ACCESS", "FREQ_NOT_SUPPORTED", "GPU_DMA_NOT_INITIALIZED", "GPU_IS_LOST",
    "GPU_IN_FULLCHIP_RESET", "GPU_NOT_FULL_POWER", "GPU_UUID_NOT_FOUND", "HOT_SWITCH", "I2C_ERROR",
    "I2C_SPEED_TOO_HIGH", "ILLEGAL_ACTION", "IN_USE", "INFLATE_COMPRESSED_DATA_FAILED",
    "INSERT_DUPLICATE_NAME", "INSUFFICIENT_RESOURCES", "INSUFFICIENT_PERMISSIONS", "INSUFFICIENT_POWER",
    "INVALID_ACCESS_TYPE", "INVALID_ADDRESS", "INVALID_ARGUMENT", "INVALID_BASE", "INVALID_CHANNEL",
    "INVALID_CLASS", "INVALID_CLIENT", "INVALID_COMMAND", "INVALID_DATA", "INVALID_DEVICE",
    "INVALID_DMA_SPECIFIER", "INVALID_EVENT", "INVALID_FLAGS", "INVALID_FUNCTION", "INVALID_HEAP",
    "INVALID_INDEX", "INVALID_IRQ_LEVEL", "INVALID_LIMIT", "INVALID_LOCK_STATE", "INVALID_METHOD",
    "INVALID_OBJECT", "INVALID_OBJECT_BUFFER", "INVALID_OBJECT_HANDLE", "INVALID_OBJECT_NEW",
    "INVALID_OBJECT_OLD", "INVALID_OBJECT_PARENT", "INVALID_OFFSET", "INVALID_OPERATION", "INVALID_OWNER",
    "INVALID_PARAM_STRUCT", "INVALID_PARAMETER", "INVALID_PATH", "INVALID_POINTER", "INVALID_REGISTRY_KEY",
    "INVALID_REQUEST", "INVALID_STATE", "INVALID_STRING_LENGTH", "INVALID_READ", "INVALID_WRITE",
    "INVALID_XLATE", "IRQ_NOT_FIRING", "IRQ_EDGE_TRIGGERED", "MEMORY_TRAINING_FAILED", "MISMATCHED_SLAVE",
    "MISMATCHED_TARGET", "MISSING_TABLE_ENTRY", "MODULE_LOAD_FAILED", "MORE_DATA_AVAILABLE",
    "MORE_PROCESSING_REQUIRED", "MULTIPLE_MEMORY_TYPES", "NO_FREE_FIFOS", "NO_INTR_PENDING", "NO_MEMORY",
    "NO_SUCH_DOMAIN", "NO_VALID_PATH", "NOT_COMPATIBLE", "NOT_READY", "NOT_SUPPORTED", "OBJECT_NOT_FOUND",
    "OBJECT_TYPE_MISMATCH", "OPERATING_SYSTEM", "OTHER_DEVICE_FOUND", "OUT_OF_RANGE",
    "OVERLAPPING_UVM_COMMIT", "PAGE_TABLE_NOT_AVAIL", "PID_NOT_FOUND", "PROTECTION_FAULT", "RC_ERROR",
    "REJECTED_VBIOS", "RESET_REQUIRED", "STATE_IN_USE", "SIGNAL_PENDING", "TIMEOUT", "TIMEOUT_RETRY",
    "TOO_MANY_PRIMARIES", "UVM_ADDRESS_IN_USE", "MAX_SESSION_LIMIT_REACHED", "LIB_RM_VERSION_MISMATCH",
    "PRIV_SEC_VIOLATION", "GPU_IN_DEBUG_MODE", "FEATURE_NOT_ENABLED", "RESOURCE_LOST", "PMU_NOT_READY",
    "FLCN_ERROR", "FATAL_ERROR", "MEMORY_ERROR", "INVALID_LICENSE", "NVLINK_INIT_ERROR",
    "NVLINK_MINION_ERROR", "NVLINK_CLOCK_ERROR", "NVLINK_TRAINING_ERROR", "NVLINK_CONFIGURATION_ERROR",
    "RISCV_ERROR", "FABRIC_MANAGER_NOT_PRESENT", "ALREADY_SIGNALLED", "QUEUE_TASK_SLOT_NOT_AVAILABLE",
    "KEY_ROTATION_IN_PROGRESS", "TEST_ONLY_CODE_NOT_ENABLED", "SECURE_BOOT_FAILED", "INSUFFICIENT_ZBC_ENTRY",
    "NVLINK_FABRIC_NOT_READY", "NVLINK_FABRIC_FAILURE", "GPU_MEMORY_ONLINING_FAILURE",
    "REDUCTION_MANAGER_NOT_AVAILABLE", "THRESHOLD_CROSSED", "RESOURCE_RETIREMENT_ERROR",
    "FABRIC_STATE_OUT_OF_SYNC", "BUFFER_FULL", "BUFFER_EMPTY", "MC_FLA_OFFSET_TABLE_FULL",
    "OPERATION_ABORTED", "DMA_XFER_FAILED",
};
/* clang-format on */

lam_status lam_nv_outcome(uint32_t status)
{
    switch (status) {
    case 0:
    case 0x10006: /* NV_WARN_NOTHING_TO_DO */
        return LAM_OK;
    case 0x1a: /* INSUFFICIENT_RESOURCES */
    case 0x51: /* NO_MEMORY */
        return LAM_ERR_MEMORY;
    case 0x0b: /* ECC_ERROR */
    case 0x0f: /* GPU_IS_LOST */
    case 0x10: /* GPU_IN_FULLCHIP_RESET */
    case 0x60: /* RC_ERROR */
    case 0x62: /* RESET_REQUIRED */
    case 0x65: /* TIMEOUT */
        return LAM_ERR_DEVICE;
    default:
        return LAM_ERR_BACKEND;
    }
}

lam_nv_name lam_nv_status_name(uint32_t status)
{
    lam_nv_name name = {"an unknown status"};
    if (status >= 1 && status <= sizeof names / sizeof names[0])
        lam_format(name.text, sizeof name.text, "NV_ERR_%s", names[status - 1]);
    else if (status == 0xffff)
        lam_format(name.text, sizeof name.text, "NV_ERR_GENERIC");
    return name;
}

const char *lam_nv_fault_name(uint32_t xid)
{
    static const struct {
        uint32_t first, last;
        const char *name;
    } faults[] = {
        {8, 8, "a kernel ran too long for the watchdog"},
        {13, 13, "an exception in a kernel"},
        {31, 31, "an MMU fault: an address that is not mapped"},
        {32, 32, "a bad command stream"},
        {39, 41, "a copy engine error"},
        {43, 43, "the channel was reset"},
        {44, 44, "a fault in a context switch"},
        {45, 45, "the driver removed the channel"},
        {48, 48, "a double-bit ECC error"},
        {69, 69, "a class error"},
        {70, 72, "a copy engine error"},
        {79, 79, "the card has fallen off the bus"},
        {94, 94, "a contained memory error"},
        {95, 95, "an uncontained memory error"},
        {109, 109, "a context switch timed out"},
    };
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++)
        if (xid >= faults[i].first && xid <= faults[i].last)
            return faults[i].name;
    return "a fault";
}
