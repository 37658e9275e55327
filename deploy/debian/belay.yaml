# See /usr/share/doc/belay/docs/configuration.md. After a change: systemctl reload belay
listen: 127.0.0.1:8080
data_dir: /var/lib/belay
# public_url: https://hooks.example.com

# sources:
#   stripe:
#     provider: stripe
#     secrets: ["${STRIPE_WEBHOOK_SECRET}"]   # set in /etc/belay/environment
#     destinations:
#       app:
#         url: http://127.0.0.1:3000/hooks
