"""Do truncated values cost any score, and can they really be rediscounted?"""
