# Lets cachefence purge Varnish. Include it in your VCL, before any subroutine of your own:
#
#   include "cachefence.vcl";
#
# It needs the xkey module (Debian: varnish-modules), and CACHEFENCE_PURGE_SECRET in the environment of varnishd.
# The built-in VCL does the rest: it passes requests with credentials, and stores nothing that is private.

import std;
import xkey;

sub vcl_recv {
  if (req.method == "PURGE" && req.http.Cachefence-Secret) {
    # A secret and not an address, since behind a TLS terminator every client has the terminator's.
    if (req.http.Cachefence-Secret == "" || req.http.Cachefence-Secret != std.getenv("CACHEFENCE_PURGE_SECRET")) {
      return (synth(403));
    }
    set req.http.Cachefence-Purged = xkey.purge(req.http.Surrogate-Key);
    return (synth(200));
  }
}

sub vcl_synth {
  if (req.method == "PURGE" && resp.status == 200 && req.http.Cachefence-Purged) {
    set resp.http.Cachefence-Purged = req.http.Cachefence-Purged;
    return (deliver);
  }
}

sub vcl_backend_response {
  if (beresp.http.Surrogate-Key) {
    set beresp.http.xkey = beresp.http.Surrogate-Key;
    # Varnish would otherwise serve it for ten seconds past its time.
    set beresp.grace = 0s;
  }
}

sub vcl_deliver {
  if (resp.http.xkey) {
    unset resp.http.xkey;
    unset resp.http.Surrogate-Key;
    unset resp.http.Cache-Tag;
    # No purge reaches a proxy further on, so that one has to ask each time, as browsers do.
    set resp.http.Cache-Control = regsub(resp.http.Cache-Control, "s-maxage=\d+", "s-maxage=0");
  }
}
