/* Stands in for libnvidia-ml.so.1. Each value is a file $FAKE_NVML/<gpu>.<name> that holds numbers, `error N` for
   that NVML status, `hang` or `crash`. A value with no file is not supported. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
typedef struct { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; } process_t;
enum { OK = 0, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, MOST = 16 };

static u64 values[MOST];
static int count;

static int load(long device, const char *name) {
    char path[4096], word[32];
    snprintf(path, sizeof path, "%s/%ld.%s", getenv("FAKE_NVML"), device - 1, name);
    FILE *file = fopen(path, "r");
    if (!file) return NOT_SUPPORTED;
    int status = OK;
    for (count = 0; count < MOST && fscanf(file, "%31s", word) == 1; count++) {
        if (!strcmp(word, "crash")) _exit(70);
        while (!strcmp(word, "hang") && !access(path, F_OK)) usleep(20000);
        if (!strcmp(word, "error") && fscanf(file, "%d", &status) == 1) break;
        values[count] = strtoull(word, NULL, 0);
    }
    fclose(file);
    return status;
}

#define READ(device, name) { int status = load(device, name); if (status) return status; }

int nvmlInitWithFlags(unsigned flags) { return load(1, "count"); }
int nvmlDeviceGetCount_v2(unsigned *gpus) { READ(1, "count"); *gpus = values[0]; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) {
    int status = load(*device = index + 1, "handle");
    return status == NOT_SUPPORTED ? OK : status;
}
int nvmlDeviceGetUUID(long device, char *text, unsigned size) { snprintf(text, size, "GPU-%ld0c0ffee", device); return OK; }
int nvmlDeviceGetName(long device, char *text, unsigned size) { snprintf(text, size, "Simulated GPU"); return OK; }
int nvmlDeviceGetTemperature(long device, int sensor, unsigned *celsius) { READ(device, "temperature"); *celsius = values[0]; return OK; }
int nvmlDeviceGetUtilizationRates(long device, unsigned *rates) {
    READ(device, "utilization");
    rates[0] = values[0], rates[1] = values[1];
    return OK;
}
int nvmlDeviceGetMemoryInfo(long device, u64 *memory) {
    READ(device, "memory");
    memory[0] = values[1], memory[1] = values[1] - values[0], memory[2] = values[0];
    return OK;
}
int nvmlDeviceGetTotalEccErrors(long device, int type, int counter, u64 *errors) {
    READ(device, type == 1 && counter == 0 ? "uncorrected" : "other_ecc");
    *errors = values[0];
    return OK;
}
/* Only the older of its two names, as in drivers before 535. */
int nvmlDeviceGetCurrentClocksThrottleReasons(long device, u64 *bits) { READ(device, "throttle"); *bits = values[0]; return OK; }
int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned *size, process_t *processes) {
    READ(device, "pids");
    *size = count;
    if (count && !processes) return INSUFFICIENT_SIZE;
    for (int at = 0; at < count; at++) processes[at] = (process_t){values[at], 1 << 30, 0, 0};
    return OK;
}
