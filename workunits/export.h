/* The parts of `lull export`. docs/results.md has the folder's layout. */
#pragma once

#include "workunits/archive.h"
#include "workunits/batch_view.h"

struct export_job {
    struct batch_view view;
    struct archive archive;
    json_t *project;
    bool as_npy, with_inputs;

    /* From export_check_bundle: */
    struct text manifest_text, signature;
    struct manifest *manifest;
    const struct public_key *signer; /* NULL if the project no longer names that key */

    /* From export_write_tables: */
    int64_t result_count, failure_count, file_count, size_bytes;
};

/* Fetches the manifest and the trust file, and checks the signature. It writes nothing. */
bool export_check_bundle(struct export_job *job, struct error *err);
/* bundle/ and trust/. */
bool export_write_bundle(struct export_job *job, struct error *err);
/* The results, failures and provenance, and the files that they name. */
bool export_write_tables(struct export_job *job, struct error *err);
bool export_write_readme(struct export_job *job, struct error *err);
