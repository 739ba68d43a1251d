/* Gravity by direct summation, with G = 1, Plummer softening and the kick-drift-kick leapfrog.
 *
 * The bodies and their energy are in double precision. Pulls between pairs are in single precision,
 * on copies that are measured from the centre of mass in units that suit the system.
 *
 * A sum over all pairs is cut both ways, so that no launch is long. The sources are dealt, a tile
 * at a time, to `rounds` times `lanes` hands. A block adds one hand's effect on TARGETS bodies to
 * its lane's sums. Only the number of bodies decides the order of additions: a split's pieces do
 * not, and there are no atomics. */

/* app.json has these too. */
constexpr unsigned THREADS = 128, TARGETS = 512, TILE = 256, COLUMNS = 256;

constexpr unsigned TARGETS_EACH = TARGETS / THREADS;

struct Body {
    long long id;
    double mass, x, y, z, vx, vy, vz;
};

template <typename Real>
struct alignas(16) Point {
    Real x, y, z, mass;
};

/* Of every COLUMNS-th body. `reach` is how far they lie from the first body of all, on any axis. */
struct Column {
    double mass, moment[3], momentum[3], reach, energy;
    unsigned faults;
};

enum Fault {
    NOT_FINITE = 1,
    NEGATIVE_MASS = 2
};

struct Frame {
    double centre[3], velocity[3]; /* of the mass, at the start */
    double mass_unit, length_unit; /* powers of two, so that scaling rounds nothing */
    bool not_finite, negative_mass, massless, diverged;
};

struct Energies {
    double energy_start, energy_end;
};

/* Takes the bodies [first, first + length), where `first` is a multiple of COLUMNS. */
__global__ void survey(Column *columns, const Body *bodies, unsigned first, unsigned length)
{
    const double origin[] = {bodies->x, bodies->y, bodies->z};
    Column column = columns[threadIdx.x];

    for (unsigned i = first + threadIdx.x; i < first + length; i += COLUMNS) {
        const Body body = bodies[i];
        const double place[] = {body.x, body.y, body.z}, speed[] = {body.vx, body.vy, body.vz};

        column.mass += body.mass;
        column.faults |= !isfinite(body.mass) ? NOT_FINITE : body.mass < 0 ? NEGATIVE_MASS : 0;
        for (int k = 0; k < 3; k++) {
            column.moment[k] += body.mass * place[k];
            column.momentum[k] += body.mass * speed[k];
            column.reach = fmax(column.reach, fabs(place[k] - origin[k]));
            column.faults |= isfinite(place[k]) && isfinite(speed[k]) ? 0 : NOT_FINITE;
        }
    }
    columns[threadIdx.x] = column;
}

__device__ double power_of_two_above(double size)
{
    int exponent;

    frexp(size, &exponent);
    return ldexp(1.0, exponent);
}

__global__ void choose_frame(Frame *frame, const Column *columns, double softening)
{
    double mass = 0, reach = softening, moment[3] = {}, momentum[3] = {};
    unsigned faults = 0;

    for (const Column *column = columns; column < columns + COLUMNS; column++) {
        mass += column->mass;
        reach = fmax(reach, column->reach);
        faults |= column->faults;
        for (int k = 0; k < 3; k++) {
            moment[k] += column->moment[k];
            momentum[k] += column->momentum[k];
        }
    }
    for (int k = 0; k < 3; k++) {
        frame->centre[k] = moment[k] / mass;
        frame->velocity[k] = momentum[k] / mass;
    }
    frame->mass_unit = power_of_two_above(mass);
    frame->length_unit = power_of_two_above(reach);
    frame->not_finite = faults & NOT_FINITE;
    frame->negative_mass = faults & NEGATIVE_MASS;
    frame->massless = mass == 0;
}

/* rsqrtf() spends instructions on numbers below 1e-38, which in these units are a collision. */
__device__ __forceinline__ float inverse_root(float square)
{
#ifdef LULL_CPU
    return 1 / sqrtf(square);
#else
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(square));
    return square;
#endif
}

__device__ __forceinline__ double inverse_root(double square)
{
#ifdef LULL_CPU
    return 1 / sqrt(square);
#else
    return rsqrt(square);
#endif
}

/* The two things that are summed over pairs. Each adds one source's effect on one target. */
struct Pull {
    typedef float Real;
    typedef Point<float> Stored;
    static constexpr int PARTS = 3;

    __device__ static void add(float *sum, float dx, float dy, float dz, float mass, float inverse)
    {
        const float strength = mass * inverse * (inverse * inverse);

        sum[0] += dx * strength;
        sum[1] += dy * strength;
        sum[2] += dz * strength;
    }
};

struct Depth {
    typedef double Real;
    typedef Body Stored;
    static constexpr int PARTS = 1;

    __device__ static void add(double *sum, double, double, double, double mass, double inverse)
    {
        sum[0] += mass * inverse;
    }
};

/* What one thread holds: every THREADS-th body from `first` on. */
template <typename Effect>
struct Targets {
    typedef typename Effect::Real Real;

    unsigned first;
    Point<Real> at[TARGETS_EACH];
    Real sums[TARGETS_EACH][Effect::PARTS];

    /* Only a tile that may hold one of the targets pays for leaving it out. */
    template <bool may_be_self>
    __device__ __forceinline__ void add(Point<Real> source, unsigned index, Real softening_squared)
    {
#pragma unroll
        for (unsigned k = 0; k < TARGETS_EACH; k++) {
            const Real dx = source.x - at[k].x, dy = source.y - at[k].y, dz = source.z - at[k].z;
            const Real inverse = inverse_root(softening_squared + dx * dx + dy * dy + dz * dz);

            Effect::add(sums[k], dx, dy, dz, source.mass,
                        may_be_self && index == first + k * THREADS ? 0 : inverse);
        }
    }
};

template <typename Effect>
__device__ __forceinline__ Point<typename Effect::Real> point_of(typename Effect::Stored body)
{
    return {body.x, body.y, body.z, body.mass};
}

/* `sums` has the shape [lanes][PARTS][count]. */
template <typename Effect>
__device__ __forceinline__ void sum_pairs(double *sums, const typename Effect::Stored *bodies,
                                          unsigned count, typename Effect::Real softening,
                                          unsigned lanes, unsigned rounds, unsigned round,
                                          unsigned block)
{
    __shared__ Point<typename Effect::Real> tile[TILE];
    const unsigned lane = block % lanes, group = block / lanes;
    const auto squared = softening * softening;
    Targets<Effect> targets = {group * TARGETS + threadIdx.x};

#pragma unroll
    for (unsigned k = 0; k < TARGETS_EACH; k++)
        targets.at[k] = point_of<Effect>(bodies[min(targets.first + k * THREADS, count - 1)]);
    for (unsigned start = (round * lanes + lane) * TILE; start < count;
         start += rounds * lanes * TILE) {
        const unsigned filled = min(TILE, count - start);

        __syncthreads();
        for (unsigned j = threadIdx.x; j < filled; j += THREADS)
            tile[j] = point_of<Effect>(bodies[start + j]);
        __syncthreads();
        if (filled < TILE || start / TARGETS == group) {
#pragma unroll 2
            for (unsigned j = 0; j < filled; j++)
                targets.template add<true>(tile[j], start + j, squared);
        } else {
#pragma unroll 16
            for (unsigned j = 0; j < TILE; j++)
                targets.template add<false>(tile[j], start + j, squared);
        }
    }
#pragma unroll
    for (unsigned k = 0; k < TARGETS_EACH; k++) {
        const unsigned i = targets.first + k * THREADS;

#pragma unroll
        for (int part = 0; part < Effect::PARTS; part++) {
            const unsigned place = (lane * Effect::PARTS + part) * count + i;

            if (i < count)
                sums[place] = (round == 0 ? 0 : sums[place]) + targets.sums[k][part];
        }
    }
}

__global__ void __launch_bounds__(THREADS, 1)
    sum_pulls(double *sums, const Point<float> *points, const Frame *frame, unsigned count,
              double softening, unsigned lanes, unsigned rounds, unsigned round, unsigned first)
{
    sum_pairs<Pull>(sums, points, count, float(softening / frame->length_unit), lanes, rounds,
                    round, first + blockIdx.x);
}

__global__ void __launch_bounds__(THREADS)
    sum_depths(double *sums, const Body *bodies, unsigned count, double softening, unsigned lanes,
               unsigned rounds, unsigned round, unsigned first)
{
    sum_pairs<Depth>(sums, bodies, count, softening, lanes, rounds, round, first + blockIdx.x);
}

template <typename Effect>
__device__ double over_lanes(const double *sums, unsigned count, unsigned lanes, int part,
                             unsigned i)
{
    double sum = 0;

    for (unsigned lane = 0; lane < lanes; lane++)
        sum += sums[(lane * Effect::PARTS + part) * count + i];
    return sum;
}

/* Moves the bodies on by `span`, to `time`, and makes their copies in single precision. */
__global__ void drift(Body *bodies, Point<float> *points, const Frame *frame, double span,
                      double time, unsigned first, unsigned length)
{
    const unsigned i = first + blockIdx.x * blockDim.x + threadIdx.x;
    const auto scaled = [=](double place, int k) {
        return float((place - (frame->centre[k] + frame->velocity[k] * time)) / frame->length_unit);
    };

    if (i >= first + length)
        return;
    Body &body = bodies[i];
    body.x += body.vx * span;
    body.y += body.vy * span;
    body.z += body.vz * span;
    points[i] = {scaled(body.x, 0), scaled(body.y, 1), scaled(body.z, 2),
                 float(body.mass / frame->mass_unit)};
}

__global__ void kick(Body *bodies, Frame *frame, const double *sums, unsigned count, unsigned lanes,
                     double span, unsigned first, unsigned length)
{
    const unsigned i = first + blockIdx.x * blockDim.x + threadIdx.x;
    const double scale = span * frame->mass_unit / frame->length_unit / frame->length_unit;

    if (i >= first + length)
        return;
    Body &body = bodies[i];
    body.vx += scale * over_lanes<Pull>(sums, count, lanes, 0, i);
    body.vy += scale * over_lanes<Pull>(sums, count, lanes, 1, i);
    body.vz += scale * over_lanes<Pull>(sums, count, lanes, 2, i);
    if (!isfinite(body.vx + body.vy + body.vz))
        frame->diverged = true;
}

/* Each pair is in two bodies' depths, so each body has half of it. */
__global__ void add_energies(Column *columns, const Body *bodies, const double *sums,
                             unsigned count, unsigned lanes, unsigned first, unsigned length)
{
    double energy = first == 0 ? 0 : columns[threadIdx.x].energy;

    for (unsigned i = first + threadIdx.x; i < first + length; i += COLUMNS) {
        const Body body = bodies[i];
        const double speed_squared = body.vx * body.vx + body.vy * body.vy + body.vz * body.vz;

        energy += body.mass / 2 * (speed_squared - over_lanes<Depth>(sums, count, lanes, 0, i));
    }
    columns[threadIdx.x].energy = energy;
}

__global__ void note_energy(Energies *energies, Frame *frame, const Column *columns, bool is_start)
{
    double energy = 0;

    for (unsigned i = 0; i < COLUMNS; i++)
        energy += columns[i].energy;
    if (is_start)
        energies->energy_start = energy;
    energies->energy_end = energy;
    frame->diverged |= !isfinite(energy);
}
