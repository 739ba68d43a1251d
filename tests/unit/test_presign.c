#include <string.h>

#include "server/files/presign.h"
#include "tests/unit/support.h"

/* The worked example in Amazon's "Authenticating Requests: Using Query Parameters". */
static void assert_signs_as_amazon_does(const char *origin)
{
    const struct signer signer = {"AKIAIOSFODNN7EXAMPLE",
                                  "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "", "us-east-1"};
    const struct signable request = {"GET", origin, "/test.txt", .lifetime_seconds = 86400};
    struct text url = {0};

    presign(&signer, &request, INT64_C(1369353600000), &url);
    assert_string_equal(
        url.bytes + strlen(origin),
        "/test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256"
        "&X-Amz-Credential=AKIAIOSFODNN7EXAMPLE%2F20130524%2Fus-east-1%2Fs3%2Faws4_request"
        "&X-Amz-Date=20130524T000000Z&X-Amz-Expires=86400&X-Amz-SignedHeaders=host"
        "&X-Amz-Signature=aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404");
    text_free(&url);
}

static void a_url_is_signed_as_amazon_documents(void **state)
{
    (void)state;
    assert_signs_as_amazon_does("https://examplebucket.s3.amazonaws.com");
}

static void the_usual_port_is_not_signed(void **state)
{
    (void)state;
    assert_signs_as_amazon_does("https://examplebucket.s3.amazonaws.com:443");
}

RUN_TESTS(cmocka_unit_test(a_url_is_signed_as_amazon_documents),
          cmocka_unit_test(the_usual_port_is_not_signed))
