"""Django's admin and nothing else, with one account and its database in $DATA."""

import os

import django
from django.conf import settings
from django.contrib import admin, auth
from django.core.management import call_command
from django.urls import path

APPS = ["admin", "auth", "contenttypes", "messages", "sessions", "staticfiles"]
CONTEXT = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]

settings.configure(
    DEBUG=True,
    SECRET_KEY=os.urandom(32).hex(),
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    INSTALLED_APPS=[f"django.contrib.{app}" for app in APPS],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": CONTEXT},
        }
    ],
    DATABASES={
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{os.environ['DATA']}/site.db"}
    },
)
django.setup()
urlpatterns = [path("admin/", admin.site.urls)]

call_command("migrate", verbosity=0)
auth.get_user_model().objects.create_superuser("admin", password="practice-only")
call_command("runserver", f"127.0.0.1:{os.environ['PORT']}", use_reloader=False)
