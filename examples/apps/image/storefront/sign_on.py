from django.contrib.auth.middleware import RemoteUserMiddleware


class SignOnMiddleware(RemoteUserMiddleware):
    """The proxy in front says who is signed in."""

    header = "HTTP_X_USER"
