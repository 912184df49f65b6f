#include "show.h"

#include <string.h>

#include "members.h"

static void put_member(FILE *to, const char *before, const json_t *object, const char *key)
{
    fputs(before, to);
    put_value(to, json_object_get(object, key));
}

void show_devices(FILE *to, const json_t *description)
{
    size_t i;
    json_t *entry;
    json_array_foreach (json_object_get(description, "devices"), i, entry) {
        fprintf(to, "%-7s %2d  ", text_at(entry, "backend"), (int)number_at(entry, "index"));
        put_text(to, text_at(entry, "name"));
        fputs(json_is_true(json_object_get(entry, "is_gpu")) ? " (GPU, " : " (", to);
        put_bytes(to, number_at(entry, "memory_bytes"));
        fputs(json_is_true(json_object_get(entry, "is_untested")) ? ", untested)\n" : ")\n", to);
    }
    json_array_foreach (json_object_get(description, "unavailable"), i, entry) {
        fprintf(to, "%-7s  -  unavailable: ", text_at(entry, "backend"));
        put_text(to, text_at(entry, "reason"));
        fputc('\n', to);
    }
    fprintf(to, "\n--backend auto takes %s.\n", text_at(description, "default"));
}

static void put_scan(FILE *to, const json_t *scan)
{
    static const char *const parts[][3] = {
        {"scan        ", "format", ""},
        {", ", "geometry", " beam"},
        {"\nviews       ", "views", ""},
        {", from ", "first_angle", "°"},
        {" to ", "last_angle", "°"},
        {"\nflats       ", "flats", ""},
        {"\nflat        ", "flat", ""},
        {"\ndarks       ", "darks", ""},
        {"\ndark        ", "dark", ""},
        {"\npixel size  ", "pixel_size", " mm"},
        {"\nsource      ", "source_origin", " mm from the axis"},
        {", ", "source_detector", " mm from the detector"},
        {"\ncentre      column ", "center", ""},
        {"\ndetector    ", "distance", " mm behind the sample"},
        {"\nenergy      ", "energy", " keV"},
    };
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (json_object_get(scan, parts[i][1])) {
            put_member(to, parts[i][0], scan, parts[i][1]);
            fputs(parts[i][2], to);
        }
    }
    fputs(scan ? "\n" : "", to);
}

void show_input(FILE *to, const json_t *description)
{
    put_member(to, "file        ", description, "path");
    put_member(to, "\nformat      ", description, "format");
    put_member(to, "\nsize        ", description, "size");
    if (json_is_true(json_object_get(description, "is_stack")))
        fputs(" (a stack of images)", to);
    put_member(to, "\ntype        ", description, "dtype");
    const char *stored = text_at(description, "stored_dtype");
    if (stored[0] && strcmp(stored, text_at(description, "dtype")) != 0)
        fprintf(to, " (stored as %s)", stored);

    put_member(to, "\nvoxel size  ", description, "voxel_size");
    if (json_is_array(json_object_get(description, "voxel_size")))
        fputs(" Å", to);
    const json_t *origin = json_object_get(description, "origin");
    for (size_t axis = 0; axis < json_array_size(origin); axis++) {
        fputs(axis ? ", " : "\norigin      ", to);
        put_value(to, json_array_get(origin, axis));
    }
    fputs(json_array_size(origin) ? " Å\n" : "\n", to);
    put_scan(to, json_object_get(description, "scan"));
}

static void put_volume(FILE *to, const char *before, const json_t *volume)
{
    put_member(to, before, volume, "path");
    put_member(to, " (", volume, "size");
    fprintf(to, ", %s)", text_at(volume, "dtype"));
}

/* A line for each, such as "denoise: weight 0.08, iterations 50". */
static void put_steps(FILE *to, const json_t *report)
{
    size_t i;
    json_t *step;
    json_array_foreach (json_object_get(report, "steps"), i, step) {
        fputs(text_at(step, "name"), to);
        const char *joint = ": ", *key;
        json_t *value;
        json_object_foreach (step, key, value) {
            if (strcmp(key, "name") == 0 || json_is_false(value) || json_is_null(value) ||
                strcmp(key, "residuals") == 0)
                continue;
            fprintf(to, "%s%s", joint, key);
            for (size_t k = 0; k < json_array_size(value); k++) { /* as they are typed */
                fputc(k ? ',' : ' ', to);
                put_value(to, json_array_get(value, k));
            }
            if (!json_is_true(value) && !json_is_array(value))
                put_member(to, " ", step, key);
            joint = ", ";
        }
        fputc('\n', to);
    }
}

/* Such as "cuda (NVIDIA H200, 3 workers)", or "8 ranks, the first with" that. */
static void put_workers(FILE *to, const json_t *report)
{
    const json_t *workers = json_object_get(report, "devices");
    if (json_object_get(report, "ranks"))
        fprintf(to, "%zu ranks, the first with ", json_array_size(json_object_get(report, "ranks")));
    fprintf(to, "%s (", text_at(report, "backend"));
    const char *previous = "";
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const char *name = text_at(json_array_get(workers, i), "name");
        if (strcmp(name, previous) != 0)
            put_member(to, i ? ", " : "", json_array_get(workers, i), "name");
        previous = name;
    }
    if (json_array_size(workers) > 1)
        fprintf(to, ", %zu workers", json_array_size(workers));
    fputc(')', to);
}

static void put_pass(FILE *to, const json_t *pass, size_t index)
{
    const json_t *steps = json_object_get(pass, "steps");
    fprintf(to, "\npass %zu: %s", index + 1, json_array_size(steps) ? "" : "copy");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        fputs(i ? " + " : "", to);
        put_value(to, json_array_get(steps, i));
    }
    if (json_is_true(json_object_get(pass, "iterates"))) {
        fputs("\n  passes over its data many times, with plans of its own\n", to);
        return;
    }
    put_member(to, "\n  units   ", pass, "units");
    put_member(to, " (", pass, "cuts");
    put_member(to, "), each up to ", pass, "tile");
    put_member(to, " voxels\n  stride  ", pass, "stride");
    fputs(" along z", to);
    if (number_at(pass, "read_factor") > 0)
        fprintf(to, "\n  reads   %.2f times the voxels it needs", number_at(pass, "read_factor"));
    fputs("\n  device  ", to);
    put_bytes(to, number_at(pass, "device_bytes"));
    if (strcmp(text_at(pass, "keeps"), "output") != 0) {
        fputs("\n  keeps   ", to);
        put_bytes(to, number_at(pass, "keeps_bytes"));
        fprintf(to, " for the next pass (%s)", text_at(pass, "keeps"));
    }
    fputc('\n', to);
}

void show_plan(FILE *to, const json_t *report)
{
    if (json_is_object(json_object_get(report, "input"))) {
        put_volume(to, "input: ", json_object_get(report, "input"));
        fputc('\n', to);
    }
    put_steps(to, report);
    put_volume(to, "output: ", json_object_get(report, "output"));
    fputs("\nback end: ", to);
    put_workers(to, report);
    fputs("\nmemory: ", to);
    put_bytes(to, number_at(report, "peak_device_bytes"));
    fputs(" a worker, of a budget of ", to);
    put_bytes(to, number_at(report, "budget_bytes"));
    fputs("; ", to);
    put_bytes(to, number_at(report, "host_bytes"));
    fputs(" on the host\n", to);

    const json_t *passes = json_object_get(report, "plan");
    for (size_t i = 0; i < json_array_size(passes); i++)
        put_pass(to, json_array_get(passes, i), i);
}

void show_summary(FILE *to, const json_t *report)
{
    put_steps(to, report);
    put_volume(to, "wrote ", json_object_get(report, "output"));
    fputs(" in ", to);
    put_seconds(to, number_at(report, "seconds"));
    fputs(" on ", to);
    put_workers(to, report);
    const json_t *store = json_object_get(report, "compression");
    if (number_at(store, "ratio") > 0) {
        fputs(", compressed to ", to);
        put_bytes(to, number_at(store, "stored_bytes"));
        fprintf(to, " (ratio %.2f)", number_at(store, "ratio"));
    }
    if (number_at(report, "resumed_fraction") > 0)
        fprintf(to, ", resumed at %.0f%%", 100 * number_at(report, "resumed_fraction"));
    fputc('\n', to);
}

static const struct {
    const char *key, *heading;
    int decimals;
} item_columns[] = {
    {"motion", "motion/A", 2},     {"defocus_u", "defocus u", 0}, {"defocus_v", "defocus v", 0},
    {"angle", "angle", 1},         {"phase_shift", "phase", 1},   {"score", "score", 3},
    {"resolution", "fit to/A", 2},
};

void show_items(FILE *to, const json_t *report)
{
    const json_t *items = json_object_get(report, "items"), *item, *sample = NULL;
    const size_t columns = sizeof item_columns / sizeof *item_columns;
    size_t i;
    json_array_foreach (items, i, item)
        sample = strcmp(text_at(item, "status"), "ok") == 0 ? item : sample;

    fprintf(to, "%-7s", "status");
    for (size_t k = 0; k < columns; k++)
        if (json_object_get(sample, item_columns[k].key))
            fprintf(to, " %10s", item_columns[k].heading);
    fputs("  file\n", to);
    json_array_foreach (items, i, item) {
        fprintf(to, "%-7s", text_at(item, "status"));
        for (size_t k = 0; k < columns; k++) {
            const json_t *value = json_object_get(item, item_columns[k].key);
            if (value)
                fprintf(to, " %10.*f", item_columns[k].decimals, json_number_value(value));
            else if (json_object_get(sample, item_columns[k].key))
                fprintf(to, " %10s", "-");
        }
        put_member(to, "  ", item, "file");
        if (json_object_get(item, "section"))
            put_member(to, ", section ", item, "section");
        fputc('\n', to);
    }
}

void show_unwritten_items(FILE *to, const json_t *report)
{
    if (json_is_true(json_object_get(report, "dry_run")) || !*text_at(report, "folder"))
        show_items(to, report);
}

void show_batch_summary(FILE *to, const json_t *report)
{
    const bool is_dry = json_is_true(json_object_get(report, "dry_run"));
    const double count = (double)json_array_size(json_object_get(report, "items"));
    const double resumed = number_at(report, "resumed");
    put_steps(to, report);
    fprintf(to, "%s %.0f of %.0f", is_dry ? "would do" : "did", count - resumed - number_at(report, "failed"),
            count);
    if (is_dry) {
        fputs(" with ", to);
        put_bytes(to, number_at(report, "peak_device_bytes"));
        fputs(" a worker", to);
    } else {
        fputs(" in ", to);
        put_seconds(to, number_at(report, "seconds"));
    }
    fputs(" on ", to);
    put_workers(to, report);
    if (resumed > 0)
        fprintf(to, "; %.0f finished before", resumed);
    if (*text_at(report, "star"))
        put_member(to, "; wrote ", report, "star");
    if (json_object_get(report, "series"))
        put_member(to, " and ", json_object_get(report, "series"), "stack");
    fputc('\n', to);
}
