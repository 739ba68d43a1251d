#include "server/schedule/news.h"

#include <stdlib.h>

void news_add_offer(struct news *news, struct offer offer)
{
    news->offers = memory_grow(news->offers, news->offer_count, sizeof offer);
    news->offers[news->offer_count++] = offer;
}

void news_wake_host(struct news *news, int64_t host_id)
{
    news->cancelled_hosts =
        memory_grow(news->cancelled_hosts, news->cancelled_count, sizeof host_id);
    news->cancelled_hosts[news->cancelled_count++] = host_id;
}

void news_free(struct news *news)
{
    free(news->offers);
    free(news->cancelled_hosts);
    *news = (struct news){0};
}
