#include "progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static const double first_draw_seconds = 0.5, redraw_seconds = 0.2;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Blanks do the erasing, as they work on every terminal. A line that wrapped could not be redrawn. */
static void draw(progress *meter, const char *line)
{
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const int room = window.ws_col ? window.ws_col - 1 : 79;
    meter->drawn_width = fprintf(stderr, "\r%-*.*s", meter->drawn_width, room, line) - 1;
    fflush(stderr);
}

void progress_erase(progress *meter)
{
    if (meter->drawn_width <= 0)
        return;
    fprintf(stderr, "\r%*s\r", meter->drawn_width, "");
    fflush(stderr);
    meter->drawn_width = 0;
}

static bool is_in_background(void)
{
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void show_fraction(void *user, double fraction)
{
    progress *meter = user;
    const double time = now();
    if (meter->first_fraction == 0) {
        meter->first_time = time;
        meter->first_fraction = fraction;
    }
    if (time < meter->next_draw || is_in_background())
        return;
    meter->next_draw = time + redraw_seconds;

    static const char bar[] = "##############################";
    const int width = sizeof bar - 1;
    char line[128];
    const int length = snprintf(line, sizeof line, "%3d%% [%-*.*s]", (int)(100 * fraction), width,
                                (int)(width * fraction), bar);
    if (fraction > meter->first_fraction) {
        const double pace = (time - meter->first_time) / (fraction - meter->first_fraction);
        const long long left = (long long)(pace * (1 - fraction) + 0.999);
        snprintf(line + length, sizeof line - length, " %lld:%02lld:%02lld left", left / 3600, left / 60 % 60,
                 left % 60);
    }
    draw(meter, line);
}

static void show_notice(void *user, const char *text)
{
    progress_erase(user);
    fprintf(stderr, "lamella: %s\n", text);
}

void progress_attach(progress *meter, lam_job *job, bool is_quiet)
{
    *meter = (progress){.next_draw = now() + first_draw_seconds};
    lam_job_on_notice(job, show_notice, meter);
    if (!is_quiet && isatty(STDERR_FILENO))
        lam_job_on_progress(job, show_fraction, meter);
}
