/* Reads a SIGPROC filterbank file: checks its header, and turns its spectra into rows of time. */

typedef unsigned long long u64;

/* app.json's messages and buffers have these too. */
constexpr unsigned MAX_CHANNELS = 65536, MAX_KEYS = 256, MAX_STRING_BYTES = 4096;
constexpr u64 MAX_SAMPLES = 2000000000;

/* app.json has a message for each, by its number. */
enum Damage {
    SOUND,
    NO_START = 1,
    CUT_HEADER = 2,
    BAD_LENGTH = 3,
    UNKNOWN_KEY = 4,
    TOO_MANY_KEYS = 5,
    REPEATED_KEY = 6,
    BAD_NBITS = 7,
    BAD_NCHANS = 8,
    BAD_NIFS = 9,
    BAD_TSAMP = 10,
    BAD_FCH1 = 11,
    BAD_FOFF = 12,
    SPLIT_BYTE = 13,
    NO_SPECTRA = 14,
    CUT_SPECTRUM = 15,
    FEWER_SPECTRA = 16,
    TOO_MANY_SPECTRA = 17,
    NOT_FINITE = 18,
};

/* A cell is one sample, or one byte of samples that are narrower than that. */
struct Recording {
    double tsamp, fch1, foff;
    unsigned header_bytes, nbits, nchans, samples, cell_bytes, spectrum_cells, is_signed, damage;
};

/* In the order of KEYS. The search needs only those before FIRST_IGNORED. */
enum {
    NBITS,
    NCHANS,
    NIFS,
    NSAMPLES,
    SIGNED,
    TSAMP,
    FCH1,
    FOFF,
    FIRST_IGNORED
};

/* Each name follows its value's size in bytes, or an s for a string. */
#define KEYS                                                                                       \
    "4nbits 4nchans 4nifs 4nsamples 1signed 8tsamp 8fch1 8foff "                                   \
    "4telescope_id 4machine_id 4data_type 4barycentric 4pulsarcentric 4nbeams 4ibeam "             \
    "8tstart 8src_raj 8src_dej 8az_start 8za_start 8refdm 8period ssource_name srawdatafile "

/* A product that is never fused with a sum, as a GPU's would be and a CPU's is not. */
__device__ __forceinline__ double times(double a, double b)
{
#ifdef LULL_CPU
    return a * b;
#else
    return __dmul_rn(a, b);
#endif
}

__device__ __forceinline__ u64 little_endian(const unsigned char *bytes, unsigned size)
{
    u64 value = 0;

    for (unsigned i = 0; i < size; i++)
        value |= u64(bytes[i]) << 8 * i;
    return value;
}

struct String {
    const unsigned char *bytes;
    unsigned length;

    /* The word ends with a space. */
    __device__ bool is(const char *word) const
    {
        for (unsigned i = 0; i < length; i++)
            if (word[i] == ' ' || word[i] != bytes[i])
                return false;
        return word[length] == ' ';
    }
};

/* After the first damage, it gives only zeros and empty strings. */
struct Reader {
    const unsigned char *file;
    u64 size, at;
    Damage damage;

    __device__ bool skip(unsigned bytes)
    {
        if (!damage && bytes > size - at)
            damage = CUT_HEADER;
        at += damage ? 0 : bytes;
        return !damage;
    }

    __device__ u64 number(unsigned bytes)
    {
        return skip(bytes) ? little_endian(file + at - bytes, bytes) : 0;
    }

    __device__ String string()
    {
        const unsigned length = number(4);

        if (length > MAX_STRING_BYTES)
            damage = BAD_LENGTH;
        return skip(length) ? String{file + at - length, length} : String{};
    }
};

struct Header {
    u64 bits[FIRST_IGNORED];
    bool has[FIRST_IGNORED];

    __device__ double real(int key) const
    {
        double value;

        memcpy(&value, &bits[key], sizeof value);
        return value;
    }
};

__device__ Damage read_value(Reader &reader, String key, Header &header)
{
    const char *entry = KEYS;
    int place = 0;

    for (; *entry && !key.is(entry + 1); place++)
        while (*entry++ != ' ')
            continue;
    if (!*entry)
        return UNKNOWN_KEY;
    const u64 value = *entry == 's' ? reader.string().length : reader.number(*entry - '0');
    if (reader.damage || place >= FIRST_IGNORED)
        return reader.damage;
    if (header.has[place] && header.bits[place] != value)
        return REPEATED_KEY;
    header.has[place] = true;
    header.bits[place] = value;
    return SOUND;
}

__device__ Damage read_keys(Reader &reader, Header &header)
{
    if (!reader.string().is("HEADER_START "))
        return NO_START;
    for (unsigned keys = 0; keys <= MAX_KEYS; keys++) {
        const String key = reader.string();

        if (reader.damage || key.is("HEADER_END "))
            return reader.damage;
        if (const Damage damage = read_value(reader, key, header))
            return damage;
    }
    return TOO_MANY_KEYS;
}

__device__ double frequency(const Recording &recording, unsigned channel)
{
    return recording.fch1 + times(channel, recording.foff);
}

/* Far wider than real use, but narrow enough that no delay overflows. A NaN is outside. */
__device__ bool is_plausible(double value)
{
    return value >= 1e-12 && value <= 1e12;
}

__device__ Damage check_values(const Recording &recording, const Header &header)
{
    const unsigned nbits = recording.nbits, nchans = recording.nchans;

    if (nbits > 32 || __popc(nbits) != 1)
        return BAD_NBITS;
    if (nchans < 1 || nchans > MAX_CHANNELS)
        return BAD_NCHANS;
    if (header.has[NIFS] && header.bits[NIFS] != 1)
        return BAD_NIFS;
    if (!is_plausible(recording.tsamp))
        return BAD_TSAMP;
    if (!is_plausible(recording.fch1))
        return BAD_FCH1;
    if ((nchans > 1 && recording.foff == 0) || !is_plausible(frequency(recording, nchans - 1)))
        return BAD_FOFF;
    return nchans * nbits % 8 ? SPLIT_BYTE : SOUND;
}

__device__ Damage count_spectra(Recording &recording, u64 data_bytes, int promised)
{
    const unsigned spectrum_bytes = recording.nchans * recording.nbits / 8;
    const long long samples = data_bytes / spectrum_bytes;

    recording.samples = samples;
    recording.cell_bytes = max(recording.nbits / 8, 1u);
    recording.spectrum_cells = spectrum_bytes / recording.cell_bytes;
    return data_bytes == 0               ? NO_SPECTRA
           : data_bytes % spectrum_bytes ? CUT_SPECTRUM
           : samples < promised          ? FEWER_SPECTRA
           : u64(samples) > MAX_SAMPLES  ? TOO_MANY_SPECTRA
                                         : SOUND;
}

__global__ void read_header(Recording *recording, const unsigned char *file, u64 size)
{
    Reader reader = {file, size};
    Header header = {};
    Damage damage = read_keys(reader, header);
    Recording found = {header.real(TSAMP), header.real(FCH1), header.real(FOFF)};

    found.header_bytes = reader.at;
    found.nbits = header.bits[NBITS];
    found.nchans = header.bits[NCHANS];
    found.is_signed = found.nbits == 8 && static_cast<signed char>(header.bits[SIGNED]) > 0;
    if (!damage)
        damage = check_values(found, header);
    if (!damage)
        damage = count_spectra(found, size - reader.at, int(header.bits[NSAMPLES]));
    found.damage = damage;
    *recording = found;
}

/* Gives each cell of a spectrum a row of its own, in which time varies fastest. Signed bytes are
 * raised by 128, which changes no S/N. */
__global__ void transpose(unsigned char *rows, Recording *recording, const unsigned char *file,
                          u64 first, unsigned length)
{
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, bytes = recording->cell_bytes;

    if (i >= length)
        return;
    const u64 to = first + i, row = to / recording->samples, time = to % recording->samples;
    const u64 from = recording->header_bytes + (time * recording->spectrum_cells + row) * bytes;
    const unsigned cell = little_endian(file + from, bytes);

    if (bytes == 1)
        rows[to] = cell ^ (recording->is_signed ? 0x80 : 0);
    else if (bytes == 2)
        reinterpret_cast<unsigned short *>(rows)[to] = cell;
    else
        reinterpret_cast<unsigned *>(rows)[to] = cell;
    if (bytes == 4 && (cell >> 23 & 0xFF) == 0xFF)
        recording->damage = NOT_FINITE;
}
