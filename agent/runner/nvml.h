/* NVIDIA's management library, opened at run time. Toolkits may lack its header, so the little that
 * lull uses is declared here. It only reads. */
#pragma once

#include "common/gpu_sample.h"

struct nvml;

bool nvml_open(const char *device_id, struct nvml **nvml, struct error *err);
/* Fills in the processes. That takes about half a millisecond. */
bool nvml_read_processes(struct nvml *nvml, struct gpu_sample *sample, struct error *err);
/* Fills in all the rest, with the loads since the last call. That takes about three. */
void nvml_read_gauges(struct nvml *nvml, struct gpu_sample *sample);
