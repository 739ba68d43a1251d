/* Turns a kernel's signal into a GPU's fault. Any other crash still ends the process. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/standin/cuda_parts.h"

static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGABRT};
static struct sigaction earlier[NSIG];
static sigset_t caught;
static _Thread_local void **volatile way_out;
static _Thread_local volatile int kernel_signal;

/* At siglongjmp, or any call of its own that does not return, ASan would read /proc, which a
 * confined runner may not. */
__attribute__((no_sanitize_address)) static void on_signal(int number, siginfo_t *info, void *saved)
{
    const bool is_from_outside = info->si_code <= 0 && info->si_pid != getpid();

    if (way_out && !is_from_outside) {
        kernel_signal = number;
        __builtin_longjmp(way_out, 1);
    }
    way_out = NULL;
    if (earlier[number].sa_flags & SA_SIGINFO)
        earlier[number].sa_sigaction(number, info, saved); /* a sanitizer's */
    if (sigaction(number, &earlier[number], NULL) == 0)
        raise(number);
    else if (info->si_code > 0)
        /* A confined runner cannot put the default back, but a fault that is blocked kills. */
        sigaddset(&((ucontext_t *)saved)->uc_sigmask, number);
    else
        abort();
}

void fault_prepare(void)
{
    const struct sigaction action = {.sa_sigaction = on_signal,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK};

    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        sigaddset(&caught, signals[i]);
        sigaction(signals[i], &action, &earlier[signals[i]]);
    }
}

/* For a kernel that overflows its stack. */
static void provide_spare_stack(void)
{
    static _Thread_local char spare[64 * KIB];
    stack_t now;

    if (sigaltstack(NULL, &now) == 0 && now.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL);
}

static CUresult run_blocks(lull_block_function *kernel, const struct lull_launch *launch)
{
    void *jump[5];

    if (__builtin_setjmp(jump)) {
        way_out = NULL;
        return kernel_signal == SIGSEGV || kernel_signal == SIGBUS ? CUDA_ERROR_ILLEGAL_ADDRESS
                                                                   : CUDA_ERROR_LAUNCH_FAILED;
    }
    way_out = jump;
    for (uint64_t i = 0; i < (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2]; i++)
        kernel(launch, i);
    way_out = NULL;
    return CUDA_SUCCESS;
}

CUresult fault_run_kernel(lull_block_function *kernel, const struct lull_launch *launch)
{
    sigset_t before;

    provide_spare_stack();
    pthread_sigmask(SIG_UNBLOCK, &caught, &before);
    const CUresult result = run_blocks(kernel, launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}
