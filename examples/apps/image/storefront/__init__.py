"""The Django project that Oscar needs: settings, addresses, and a payment page."""
