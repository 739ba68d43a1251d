/* A running project: what its threads share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "server/chore.h"
#include "server/config.h"
#include "server/followers.h"
#include "server/http/tls.h"
#include "server/logs.h"
#include "server/ranking.h"
#include "server/schedule/waiters.h"
#include "server/survey.h"
#include "server/writer.h"

struct server {
    const char *folder;
    struct config config;
    struct policy policy;
    struct catalog *catalog;
    struct store *store;
    struct writer *writer;
    struct waiters *waiters;
    struct health *health;
    struct survey *survey;
    struct ranking *ranking;
    struct logs *logs;
    struct followers *followers;
    struct chore *comparer, *keeper, *sweeper, *backfill;
    pthread_key_t readers;
    pthread_rwlock_t reading_lock; /* each reader's job shares it: see backfill.c */
    _Atomic int64_t trust_serial;  /* that agents are told of */
    pthread_mutex_t trust_lock;    /* for the next two, and the folder's TLS key and links */
    struct tls *tls;               /* NULL behind a proxy */
    int64_t warn_at_ms;
    atomic_bool is_stopping;
};

/* Serves until a stop signal comes. */
bool server_run(const char *folder, struct error *err);
/* The calling thread's own connection for reading. */
bool server_reader(struct server *server, struct db **db, struct error *err);
