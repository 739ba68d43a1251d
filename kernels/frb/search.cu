/* Finds the strongest dispersed pulse in a recording, with the same bits on every device.
 *
 * A group of trial DMs, one to a slot, goes through the recording a window at a time, so the
 * memory for their series does not grow with the file. At one DM and width, the S/N rises with the
 * boxcar's sum. So one pass is enough: it keeps the greatest sums, and what gives the mean and sd.
 *
 * Every sum has a fixed order, and every operation is one that IEEE 754 rounds exactly. */

/* app.json has these too. */
constexpr unsigned WINDOW = 16384, STRETCH = 64, WIDTHS = 6, RUN = 4;

constexpr unsigned WIDEST = 1 << (WIDTHS - 1);
constexpr unsigned STRETCHES = WINDOW / STRETCH;
/* A boxcar that starts in a window may end beyond it. */
constexpr unsigned SERIES = WINDOW + WIDEST;

struct Trial {
    double dm;
    double pivot;    /* the series' first value. Sums are of differences from it, to keep digits */
    unsigned length; /* of the series; 0 if the delay is as long as the recording */
};

/* Of the same stretch of every window so far. */
struct Summary {
    double sum, squares, peak[WIDTHS];
    unsigned at[WIDTHS], has_peak[WIDTHS];
};

/* A width of 0 means that there is none. */
struct Burst {
    double dm;
    unsigned sample, width;
    double snr;
};

__device__ unsigned shift_of(const Recording &recording, double dm, unsigned channel)
{
    const double top = frequency(recording, recording.foff > 0 ? recording.nchans - 1 : 0);
    const double own = frequency(recording, channel);
    const double delay = 4148.808 * dm * (1 / (own * own) - 1 / (top * top));

    return unsigned(fmin(floor(delay / recording.tsamp + 0.5), double(recording.samples)));
}

/* A row of blocks takes the channels [first, first + length) of one slot. */
__global__ void plan_trials(Trial *trials, unsigned *shifts, const Recording *recording,
                            double dm_min, double dm_step, unsigned first_trial, unsigned first,
                            unsigned length)
{
    const unsigned channel = first + blockIdx.x * blockDim.x + threadIdx.x, slot = blockIdx.y;
    const unsigned lowest = recording->foff > 0 ? 0 : recording->nchans - 1;
    const double dm = dm_min + times(first_trial + slot, dm_step);

    if (channel >= first + length)
        return;
    const unsigned shift = shift_of(*recording, dm, channel);
    shifts[slot * recording->nchans + channel] = shift;
    if (channel == lowest)
        trials[slot] = {dm, 0, recording->samples - shift};
}

/* RUN samples of a series from `time` on, and the channels [begin, end) that are to be added. */
struct Run {
    double *series;
    const unsigned char *rows;
    const unsigned *shifts;
    u64 samples;
    unsigned time, begin, end;
};

/* Samples beyond the series' end come from the next row, or from the padding after the last, and
 * are never used. Even MAX_CHANNELS samples of 16 bits fit in 32. */
template <typename Cell, typename Sum, unsigned nbits>
__device__ __forceinline__ void add_channels(const Run &run)
{
    constexpr unsigned in_cell = 8 * sizeof(Cell) / nbits;
    const Cell *row = reinterpret_cast<const Cell *>(run.rows) + run.time;
    Sum sums[RUN] = {};

#pragma unroll 8
    for (unsigned channel = run.begin; channel < run.end; channel++) {
        const Cell *cells = row + channel / in_cell * run.samples + run.shifts[channel];

#pragma unroll
        for (unsigned i = 0; i < RUN; i++) {
            if constexpr (in_cell == 1)
                sums[i] += cells[i];
            else
                sums[i] += cells[i] >> channel % in_cell * nbits & ((1 << nbits) - 1);
        }
    }
    for (unsigned i = 0; i < RUN; i++)
        run.series[i] = (run.begin == 0 ? 0 : run.series[i]) + sums[i];
}

/* Adds a band of channels to the runs [first, first + length) of a window, counted through all
 * slots. A run beyond its series' end is summed too, from time 0: the runner sizes each piece by
 * the last, so cheap pieces would be followed by a long launch. */
__global__ void dedisperse(double *series, const unsigned char *rows, const unsigned *shifts,
                           const Trial *trials, const Recording *recording, unsigned window,
                           unsigned slot_runs, unsigned begin, unsigned end, unsigned first,
                           unsigned length)
{
    const unsigned i = first + blockIdx.x * blockDim.x + threadIdx.x;

    if (i >= first + length)
        return;
    const unsigned slot = i / slot_runs, offset = i % slot_runs * RUN;
    const unsigned time = window * WINDOW + offset;
    const Run run = {series + slot * SERIES + offset,
                     rows,
                     shifts + slot * recording->nchans,
                     recording->samples,
                     time < trials[slot].length ? time : 0,
                     begin,
                     end};

    switch (recording->nbits) {
    case 1:
        return add_channels<unsigned char, unsigned, 1>(run);
    case 2:
        return add_channels<unsigned char, unsigned, 2>(run);
    case 4:
        return add_channels<unsigned char, unsigned, 4>(run);
    case 8:
        return add_channels<unsigned char, unsigned, 8>(run);
    case 16:
        return add_channels<unsigned short, unsigned, 16>(run);
    default:
        return add_channels<float, double, 32>(run);
    }
}

/* Of equal sums, the earliest wins. */
__device__ void offer_peak(Summary &summary, unsigned level, double sum, unsigned at)
{
    if (summary.has_peak[level] &&
        (sum < summary.peak[level] || (sum == summary.peak[level] && at > summary.at[level])))
        return;
    summary.peak[level] = sum;
    summary.at[level] = at;
    summary.has_peak[level] = true;
}

/* Each width's sums are made from the last one's, in place. */
__device__ void find_peaks(Summary &summary, double *sums, unsigned count, unsigned start)
{
#pragma unroll
    for (unsigned level = 0; level < WIDTHS; level++) {
        const unsigned width = 1 << level;

        for (unsigned i = 0; i + width <= count; i++) {
            if (level > 0)
                sums[i] += sums[i + width / 2];
            if (i < STRETCH)
                offer_peak(summary, level, sums[i], start + i);
        }
    }
}

/* A thread takes one stretch of one slot's window. */
__global__ void summarise(Summary *summaries, Trial *trials, const double *series, unsigned window,
                          unsigned first)
{
    const unsigned slot = first + blockIdx.x, offset = threadIdx.x * STRETCH;
    const unsigned start = window * WINDOW + offset, length = trials[slot].length;
    const unsigned count = start < length ? min(length - start, STRETCH + WIDEST - 1) : 0;
    const double pivot = window == 0 ? series[slot * SERIES] : trials[slot].pivot;
    Summary summary = window == 0 ? Summary{} : summaries[slot * STRETCHES + threadIdx.x];
    double values[STRETCH + WIDEST - 1];

    if (start == 0)
        trials[slot].pivot = pivot;
    for (unsigned i = 0; i < count; i++)
        values[i] = series[slot * SERIES + offset + i] - pivot;
    for (unsigned i = 0; i < min(count, STRETCH); i++) {
        summary.sum += values[i];
        summary.squares += times(values[i], values[i]);
    }
    find_peaks(summary, values, count, start);
    summaries[slot * STRETCHES + threadIdx.x] = summary;
}

/* Of equal S/Ns, the one that was offered first wins. */
__device__ void offer_burst(Burst &best, const Burst &burst)
{
    if (burst.width && (!best.width || burst.snr > best.snr))
        best = burst;
}

/* A thread takes a slot. A series that is empty or constant has no S/N. */
__global__ void rate_trials(Burst *bursts, const Summary *summaries, const Trial *trials)
{
    const Trial trial = trials[threadIdx.x];
    Summary whole = {};
    Burst best = {};

    for (unsigned stretch = 0; stretch < STRETCHES; stretch++) {
        const Summary &part = summaries[threadIdx.x * STRETCHES + stretch];

        whole.sum += part.sum;
        whole.squares += part.squares;
        for (unsigned level = 0; level < WIDTHS; level++)
            if (part.has_peak[level])
                offer_peak(whole, level, part.peak[level], part.at[level]);
    }
    const double mean = whole.sum / trial.length;
    const double sd = sqrt(whole.squares / trial.length - times(mean, mean));
    for (unsigned level = 0; level < WIDTHS; level++) {
        const unsigned width = 1 << level;
        const double snr = (whole.peak[level] - times(width, mean)) / (sd * sqrt(double(width)));

        if (whole.has_peak[level] && sd > 0)
            offer_burst(best, {trial.dm, whole.at[level], width, snr});
    }
    bursts[threadIdx.x] = best;
}

__global__ void keep_best(Burst *best, const Burst *bursts, unsigned slots)
{
    for (unsigned slot = 0; slot < slots; slot++)
        offer_burst(*best, bursts[slot]);
}
