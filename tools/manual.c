/* Writes the command's manual from its option tables:  manual markdown|roff */
#include <stdlib.h>
#include <string.h>

#include "cli/phrases.h"
#include "markup.h"

static const char description[] =
    "Sizes and points are x, y, z, with x varying fastest. A file's extension chooses its format: MRC, TIFF, "
    "HDF5, OME-Zarr, NumPy or raw. A folder of TIFF slices is a volume, and `file.h5:/path` names a "
    "dataset.\n\n"
    "`+` chains steps with no file between them. The first step names the input and the output. A step's own "
    "options follow its name, and the common ones may stand anywhere.\n\n"
    "`--name value` and `--name=value` are the same, and the last of a repeated option counts. After `--` "
    "every word is a file name. Results go to standard output; messages and progress go to standard error.";

static const char examples[] = "lamella phantom noisy.mrc --size 256 --noise 0.1\n"
                               "lamella denoise noisy.mrc clean.tif + bin --factor 2\n"
                               "lamella reconstruct scan.h5 volume.zarr --keep-bits 7\n"
                               "lamella frames movies/*.tif --out sums --pixel-size 0.85";

static const char *const variables[][2] = {
    {"LAMELLA_CUFFT", "the path of cuFFT, for the cuda back end; off takes lamella's own kernels"},
    {"LAMELLA_CPU_ISA", "caps the cpu back end's instruction set: baseline, avx2 or avx512"},
    {"LAMELLA_DIRECT_UNTESTED", "1 lets the direct back end drive a chip on which it has not been tested"},
    {"CUDA_VISIBLE_DEVICES", "the cards that cuda and direct may use"},
    {"TMPDIR", "the folder for scratch files that have no output to lie beside"},
    {NULL},
};

static const char *const statuses[][2] = {
    {"0", "success"},
    {"1", "failure, also of only some items of frames or ctf"},
    {"2", "wrong usage"},
    {NULL},
};

static void put_rows(const markup *page, const char *const rows[][2])
{
    for (int i = 0; rows[i][0]; i++)
        page->row(rows[i][0], rows[i][1]);
}

static void put_options(const markup *page, const json_t *options)
{
    if (json_array_size(options))
        page->table("Option");
    size_t i;
    const json_t *option;
    json_array_foreach (options, i, option)
        page->row(option_usage(option).text, option_meaning(option).text);
}

/* Names them, unless the command takes them all. */
static void put_common_options_of(const markup *page, const catalog *known, const json_t *command)
{
    phrase list = {"Of the common options it takes"};
    bool takes_all = true;
    for (int group = 0; group < GROUP_COUNT; group++) {
        size_t i;
        const json_t *option;
        json_array_foreach (known->common[group], i, option) {
            if (applies_to(option, group, command))
                phrase_add(&list, " --%s,", text_at(option, "name"));
            else
                takes_all = false;
        }
    }
    list.text[strlen(list.text) - 1] = '.';
    if (!takes_all)
        page->paragraphs(list.text);
}

static void put_manual(const markup *page, const catalog *known)
{
    size_t i;
    const json_t *entry;
    page->title("reconstructs, denoises, bins, masks and compresses tomography data of any size",
                lam_version());
    page->section("Synopsis");
    page->code(command_usage(NULL).text);
    page->table("Command");
    json_array_foreach (known->commands, i, entry)
        page->row(command_synopsis(entry).text, text_at(entry, "summary"));
    page->section("Description");
    page->paragraphs(description);
    page->code(examples);

    page->section("Commands");
    json_array_foreach (known->commands, i, entry) {
        page->subsection(text_at(entry, "name"));
        page->code(command_usage(entry).text);
        page->paragraphs(command_sentence(entry).text);
        page->paragraphs(text_at(entry, "help"));
        put_options(page, json_object_get(entry, "options"));
        put_common_options_of(page, known, entry);
    }

    page->section("Common options");
    for (int group = 0; group < GROUP_COUNT; group++) {
        page->subsection(group_headings[group]);
        put_options(page, known->common[group]);
    }

    page->section("Environment");
    page->table("Variable");
    json_array_foreach (known->common[GROUP_CONTEXT], i, entry) {
        phrase meaning = {""};
        phrase_add(&meaning, "the default of --%s", text_at(entry, "name"));
        if (*text_at(entry, "variable"))
            page->row(text_at(entry, "variable"), meaning.text);
    }
    put_rows(page, variables);

    page->section("Exit status");
    page->table("Status");
    put_rows(page, statuses);
    page->section("See also");
    page->paragraphs(
        "The guides, which are installed in `share/doc/lamella`. There `docs/command.md` has the "
        "keys of --json.");
}

int main(int argc, char **argv)
{
    const char *name = argc == 2 ? argv[1] : "";
    const markup *page = !strcmp(name, "markdown") ? &markdown : !strcmp(name, "roff") ? &roff : NULL;
    if (!page) {
        fputs("usage: manual markdown|roff\n", stderr);
        return 2;
    }
    catalog known;
    lam_error err;
    const lam_status status = catalog_load(&known, &err);
    if (status)
        put_error(&err, false);
    else
        put_manual(page, &known);
    catalog_release(&known);
    return status || fflush(stdout) || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
