/* Stands in for libnvidia-ml. Card N is the folder $STAND_IN_CARDS/N, with a file for each value.
   Each line of $STAND_IN_CARDS/xids is an event: the card's number, and the Xid. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10, LOST = 15 };
enum { XID_EVENT = 8 };
typedef unsigned long long u64;
typedef uintptr_t Card; /* Its number, plus one. */
typedef struct { long offset; u64 cards; } Events;
typedef struct { Card card; u64 type, data; unsigned instances[2]; } Event;

static FILE *open_file(Card card, const char *name) {
    char path[4096];
    if (card) snprintf(path, sizeof path, "%s/%lu/%s", getenv("STAND_IN_CARDS"), card - 1, name);
    else snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_CARDS"), name);
    return fopen(path, "r");
}

static int stored(Card card, const char *name, char *value, unsigned size) {
    FILE *file = open_file(card, name);
    if (!file) return NOT_SUPPORTED;
    value[fread(value, 1, size - 1, file)] = 0;
    fclose(file);
    return OK;
}

static int text(Card card, const char *name, char *value, unsigned size) {
    char lost[2] = "0";
    stored(card, "lost", lost, sizeof lost);
    return lost[0] == '1' ? LOST : stored(card, name, value, size);
}

static int large(Card card, const char *name, u64 *value) {
    char digits[32];
    int status = text(card, name, digits, sizeof digits);
    if (status == OK) *value = strtoull(digits, NULL, 10);
    return status;
}

static int small(Card card, const char *name, unsigned *value) {
    u64 found = 0;
    int status = large(card, name, &found);
    *value = found;
    return status;
}

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int status) { return "stand-in error"; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    char uuid[96];
    for (*count = 0; stored(*count + 1, "uuid", uuid, sizeof uuid) == OK; ++*count) {}
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned number, Card *card) {
    char uuid[96];
    int status = text(*card = number + 1, "uuid", uuid, sizeof uuid);
    return status == NOT_SUPPORTED ? INVALID : status;
}

int nvmlDeviceGetHandleByUUID(const char *wanted, Card *card) {
    char uuid[96];
    for (*card = 1; stored(*card, "uuid", uuid, sizeof uuid) == OK; ++*card)
        if (!strcmp(uuid, wanted)) return text(*card, "uuid", uuid, sizeof uuid);
    return NOT_FOUND;
}

int nvmlDeviceGetUUID(Card card, char *to, unsigned size) { return text(card, "uuid", to, size); }
int nvmlDeviceGetName(Card card, char *to, unsigned size) { return text(card, "name", to, size); }
int nvmlDeviceGetMinorNumber(Card card, unsigned *to) { return small(card, "minor", to); }
int nvmlDeviceGetPowerUsage(Card card, unsigned *to) { return small(card, "milliwatts", to); }

int nvmlDeviceGetMemoryInfo(Card card, u64 total_free_used[3]) {
    int status = large(card, "memory_bytes", total_free_used);
    large(card, "used_bytes", total_free_used + 2);
    total_free_used[1] = total_free_used[0] - total_free_used[2];
    return status;
}

int nvmlDeviceGetTemperature(Card card, unsigned sensor, unsigned *to) {
    return small(card, "celsius", to);
}

int nvmlDeviceGetTemperatureThreshold(Card card, unsigned is_slowdown, unsigned *to) {
    return small(card, is_slowdown ? "slowdown_celsius" : "shutdown_celsius", to);
}

int nvmlDeviceGetTotalEccErrors(Card card, unsigned is_uncorrected, unsigned counter, u64 *to) {
    return large(card, is_uncorrected ? "uncorrected_errors" : "corrected_errors", to);
}

int nvmlDeviceGetUtilizationRates(Card card, unsigned chip_and_memory[2]) {
    return small(card, "busy_percent", chip_and_memory);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(Card card, u64 *to) {
    return large(card, "throttle_reasons", to);
}

int nvmlDeviceGetCurrentClocksEventReasons(Card card, u64 *to) {
    return large(card, "throttle_reasons", to);
}

int nvmlEventSetCreate(Events **events) {
    FILE *file = open_file(0, "xids");
    fseek(file, 0, SEEK_END); /* As with the driver, what came before is not reported. */
    (*events = calloc(1, sizeof(Events)))->offset = ftell(file);
    fclose(file);
    return OK;
}

int nvmlEventSetFree(Events *events) {
    free(events);
    return OK;
}

int nvmlDeviceRegisterEvents(Card card, u64 types, Events *events) {
    if (types & XID_EVENT) events->cards |= 1ULL << (card - 1);
    return OK;
}

int nvmlEventSetWait_v2(Events *events, Event *event, unsigned timeout_ms) {
    for (unsigned waited_ms = 0;; waited_ms += 20) {
        FILE *file = open_file(0, "xids");
        unsigned number, found = 0;
        if (!file) return LOST;
        fseek(file, events->offset, SEEK_SET);
        while (!found && fscanf(file, "%u %llu\n", &number, &event->data) == 2) {
            events->offset = ftell(file);
            found = events->cards >> number & 1;
        }
        fclose(file);
        if (found) {
            event->card = number + 1;
            event->type = XID_EVENT;
            return OK;
        }
        if (waited_ms >= timeout_ms) return TIMEOUT;
        usleep(20000);
    }
}
