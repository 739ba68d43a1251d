#include "server/api/api.h"

bool api_trust(struct request *request, struct error *err)
{
    (void)request;
    return error_set(err, ERR_NOT_FOUND, "this project has no trust file");
}

bool api_trust_publish(struct request *request, struct error *err)
{
    (void)request;
    return error_set(err, ERR_INVALID, "this server takes no trust file");
}
